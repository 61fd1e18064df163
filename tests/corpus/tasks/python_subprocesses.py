import os
import resource
import signal
import subprocess


def limit():
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
    os.nice(5)


print(subprocess.check_output("ulimit -n", shell=True, preexec_fn=limit))
sleeper = subprocess.Popen(["sleep", "600"], start_new_session=True)
try:
    sleeper.wait(0.01)
except subprocess.TimeoutExpired:
    os.killpg(sleeper.pid, signal.SIGTERM)
print(sleeper.wait(), os.waitpid(os.posix_spawn("/bin/true", ["true"], {}), 0)[1])
