import os
import pty
import termios

pid, terminal = pty.fork()
if not pid:
    input()
    os.execvp("sh", ["sh", "-c", "stty size; TERM=xterm tput cols"])
termios.tcsetwinsize(terminal, (30, 100))
os.write(terminal, b"\n")
with open(terminal, "rb") as screen:
    print([screen.readline() for _ in range(3)])
    print(os.waitpid(pid, 0)[1])
