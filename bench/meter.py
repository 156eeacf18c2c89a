"""Run a command, and write its exit code, seconds, CPU seconds and peak kilobytes to a descriptor.

Linux starts a child's peak memory at its parent's, so the parent has to be a process this small.
"""

import contextlib
import ctypes
import os
import sys
import time

_PR_SET_CHILD_SUBREAPER = 36

if __name__ == "__main__":
    descriptor, *argv = sys.argv[1:]
    os.set_inheritable(int(descriptor), False)
    # bubblewrap does not wait for the first process of its sandbox, so the time of all that runs
    # there reaches no parent. This process adopts such orphans, and counts their time.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    started = time.perf_counter()
    command, ended, cpu_seconds = os.posix_spawnp(argv[0], argv, os.environ), 0, 0.0
    while ended != command:
        ended, status, usage = os.wait4(-1, 0)
        cpu_seconds += usage.ru_utime + usage.ru_stime
    seconds = time.perf_counter() - started
    with contextlib.suppress(ChildProcessError):
        while True:
            orphan = os.wait4(-1, 0)[2]
            cpu_seconds += orphan.ru_utime + orphan.ru_stime
    figures = (os.waitstatus_to_exitcode(status), seconds, cpu_seconds, usage.ru_maxrss)
    os.write(int(descriptor), " ".join(map(str, figures)).encode())
