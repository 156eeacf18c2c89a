"""Generated logs with the shape of real CMake, Ninja, clang and CTest output.

Names and numbers change from one piece to the next, so that no cache of lines can hide the work.
"""

from collections.abc import Callable, Iterator

_SYLLABLES = ("con", "vol", "gem", "ten", "sor", "red", "uce", "nor", "bat", "pol", "fus", "ion")
_DISTINCT_PIECES = 20_000
_CLANG = "/opt/rocm-6.4.1/llvm/bin/clang++"
_FAILURE = f"""\
FAILED: src/CMakeFiles/MIOpen.dir/tensor.cpp.o
{_CLANG} -O3 -x hip --offload-arch=gfx90a -o src/CMakeFiles/MIOpen.dir/tensor.cpp.o -c tensor.cpp
/src/tensor.cpp:40:10: error: no member named 'for_each_n' in namespace 'std'
1 error generated when compiling for gfx90a.
ninja: build stopped: subcommand failed.
"""


def log(piece: Callable[[int], str], size: int) -> Iterator[str]:
    """About `size` bytes of such pieces, and then a failure."""
    pieces = [piece(number) for number in range(_DISTINCT_PIECES)]
    for number in range(size * len(pieces) // sum(map(len, pieces))):
        yield pieces[number % len(pieces)]
    yield _FAILURE


def _name(number: int) -> str:
    return "".join(_SYLLABLES[number // 12**place % 12] for place in range(4))


def _progress(number: int) -> str:
    return f"[{number}/20000] Building CXX object src/CMakeFiles/MIOpen.dir/{_name(number)}.cpp.o\n"


def _command(number: int) -> str:
    source = f"solver/{_name(number)}.cpp"
    return (
        f"{_CLANG} -DBOOST_ALL_NO_LIB=1 -D__HIP_PLATFORM_AMD__=1 -I/src/include -O3 -std=c++17 "
        "-Wall -Wextra -Weverything -Werror -Wno-error=deprecated-declarations -x hip "
        f"--offload-arch=gfx90a -o src/CMakeFiles/MIOpen.dir/{source}.o -c /src/{source}\n"
    )


def build_step(number: int) -> str:
    """A verbose build with a warning from every other source, and a configure run now and then."""
    text = _progress(number) + _command(number)
    if number % 2:
        text += compiler_warning(number)
    if number % 400 == 0:
        text += _configure(number)
    return text


def _configure(number: int) -> str:
    probes = (f"-- Performing Test HAS_{_name(number + n).upper()}" for n in range(20))
    return (
        "-- The CXX compiler identification is Clang 19.0.0\n"
        f"-- Check for working CXX compiler: {_CLANG} - skipped\n"
        + "".join(f"{probe}\n{probe} - Failed\n" for probe in probes)
        + "-- Could NOT find Doxygen (missing: DOXYGEN_EXECUTABLE)\n-- GPU_TARGETS: gfx90a\n"
        + "".join(cmake_warning(number + n) for n in range(6))
        + "-- Configuring done (8.1s)\n-- Build files have been written to: /build\n"
    )


def cmake_warning(number: int) -> str:
    name = _name(number)
    if number % 3 == 0:
        text = f"GIT LFS files not pulled down, skipped: /src/kernels/{name}.kdb.bz2"
    elif number % 3 == 1:
        text = (
            f'By not providing "Find{name}.cmake" in CMAKE_MODULE_PATH this project has\n'
            f'  asked CMake to find a package configuration file provided by "{name}",\n'
            "  but CMake did not find one.\n\n"
            f'  Could not find a package configuration file provided by "{name}" with\n'
            f"  any of the following names:\n\n    {name}Config.cmake\n    {name}-config.cmake"
        )
    else:
        text = (
            'Policy CMP0167 is not set: The FindBoost module is removed.  Run "cmake\n'
            '  --help-policy CMP0167" for policy details.'
        )
    return (
        f"CMake Warning at cmake/{name}.cmake:{number % 900} (message):\n  {text}\n"
        f"Call Stack (most recent call first):\n  CMakeLists.txt:{number % 700} (include)\n\n\n"
    )


def _diagnostic(number: int, message: str, code: str) -> str:
    name, line = _name(number), number % 900 + 1
    return (
        f"In file included from /src/solver/{name}.cpp:27:\n"
        f"/src/include/miopen/{name}.hpp:{line}:9: {message}\n"
        f"{line:5} |     {code}\n      |         ^~~~~~~~~~~~\n"
        f"/src/solver/{name}.cpp:{line + 9}:5: note: in instantiation of function template "
        f"specialization 'miopen::Run<ck::half_t, {number}>' requested here\n"
        f"{line + 9:5} |     return Run<ck::half_t, {number}>(problem);\n      |            ^\n"
    )


def compiler_warning(number: int) -> str:
    name = _name(number)
    message, code = (
        (f"unused variable 'error_{name}' [-Wunused-variable]", f"int error_{name} = 0;"),
        ("unsafe buffer access [-Wunsafe-buffer-usage]", f'MIOPEN_THROW("Error: " + {name}[i]);'),
        (
            "ignoring return value of type 'hipError_t' declared with 'nodiscard' [-Wunused-value]",
            f"hipFree({name});",
        ),
    )[number % 3]
    summary = "1 warning generated when compiling for gfx90a.\n"
    return _diagnostic(number, f"warning: {message}", code) + summary


def compiler_error(number: int) -> str:
    name = _name(number)
    message = (
        f"use of undeclared identifier '{name}'",
        f"no member named '{name}' in 'miopen::Handle'",
        f"no matching function for call to '{name}'",
    )[number % 3]
    text = _diagnostic(number, f"error: {message}", f"{name}(handle, problem);")
    if number % 10 == 0:
        failed = f"FAILED: src/CMakeFiles/MIOpen.dir/solver/{name}.cpp.o\n"
        return _progress(number) + failed + _command(number) + text
    return text + ("10 errors generated when compiling for gfx90a.\n" if number % 10 == 9 else "")


def failed_test(number: int) -> str:
    name = _name(number)
    return (
        f"      Start {number}: test_{name}\n"
        f"{number}/20000 Test #{number}: test_{name} ........***Failed    0.{number % 97} sec\n"
        f"[ RUN      ] GPU_{name}.Forward/{number % 40}\n"
        f"/src/test/gtest/{name}.hpp:{number % 300}: Failure\n"
        f"Expected: (error) < (threshold), actual: 0.0{number} vs 8.2e-06\n"
        f"[  FAILED  ] GPU_{name}.Forward/{number % 40} ({number % 500} ms)\n"
    )


def miopen_warning(number: int) -> str:
    return (
        f"MIOpen(HIP): Warning [IsEnoughWorkspace] [GetSolutions] Solver <{_name(number)}>, "
        f"workspace required: {number * 4096}, provided ptr: 0 size: 0\n"
    )
