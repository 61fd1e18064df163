import cProfile
import faulthandler
import pstats
import signal
import tracemalloc

faulthandler.enable()
tracemalloc.start()
cProfile.run("sorted(range(1000))", "profile")
print(pstats.Stats("profile").total_calls, tracemalloc.get_traced_memory()[1] > 0)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
signal.setitimer(signal.ITIMER_REAL, 0.01)
print(signal.sigwait([signal.SIGALRM]))
