"""Logs for tests, and the doctor's reading of them without a process for each."""

import io
from functools import cache

from doctor.logs import judge_scan
from doctor.logs.blocks import read_blocks
from doctor.logs.findings import findings_for
from doctor.logs.rules import load_rules
from doctor.logs.scan import Scan

NINJA = """\
[1/3] Building CXX object src/CMakeFiles/lib.dir/check_error.cpp.o
FAILED: src/CMakeFiles/lib.dir/tensor.cpp.o
/usr/bin/g++ -Werror -Wall -o src/CMakeFiles/lib.dir/tensor.cpp.o -c /src/tensor.cpp
/src/tensor.cpp:40:10: error: 'for_each_n' is not a member of 'std'
   40 |     std::for_each_n(first, 3, show);
      |          ^~~~~~~~~~
ninja: build stopped: subcommand failed.
"""
CMAKE = """\
-- Could NOT find Doxygen (missing: DOXYGEN_EXECUTABLE)
CMake Error at CMakeLists.txt:9 (find_package):
  Could not find a package configuration file
  provided by "rocblas" with any of the following names:

    rocblas-config.cmake

-- Configuring incomplete, errors occurred!
"""
RUN = """\
MIOpen(HIP): Warning [SQLiteBase] Missing system database file: gfx90a68.kdb
MIOpen(HIP): Error [BuildHip] HIPRTC status = HIPRTC_ERROR_COMPILATION (6), source file: k.cpp
/tmp/comgr-1/include/types.hpp:14:10: fatal error: 'limits' file not found
MIOpen Error: hipoc_program.cpp:300: Code object build failed. Source: k.cpp
RuntimeError: miopenStatusUnknownError
"""
KILLED = """\
[ 40%] Building CXX object lib/CMakeFiles/lib.dir/gemm.cpp.o
Killed
make[2]: *** [lib/build.make:76: lib/gemm.cpp.o] Error 137
"""
UNKNOWN = """\
FAILED: gen/kernels.inc
cd /b && /usr/bin/packer kernels
packer gave up on kernels
ninja: build stopped: subcommand failed.
"""
SAMPLES = {
    NINJA: ("cxx.for-each-n", 4),
    CMAKE: ("dependency.missing", 3),
    RUN: ("cxx.stdlib-missing", 3),
    KILLED: ("resources.oom", 3),
    UNKNOWN: ("unknown", 3),
}

rules = cache(load_rules)


def scan(log):
    data = log if isinstance(log, bytes) else log.encode()
    return Scan(rules(), "test.log").read(read_blocks(io.BytesIO(data)))


def findings(log):
    return findings_for([judge_scan(scan(log), None)])


def errors(log):
    """The id and line of each error finding."""
    return [(f.id, f.evidence[0].line) for f in findings(log) if f.severity == "error"]


def progress(count):
    return "".join(f"[{n}/9999] Building CXX object lib/device_{n}.cpp.o\n" for n in range(count))
