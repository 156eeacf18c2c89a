"""`rocm-doctor log` beside grep and buildlog-consultant, on the logs of `bench.log_text`."""

import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from bench import log_text
from bench.measure import DOCTOR, Cost, Figure, cost, medians

MB = 1_000_000
_FLOODS = {
    "CMake warnings": log_text.cmake_warning,
    "compiler warnings": log_text.compiler_warning,
    "compiler errors": log_text.compiler_error,
    "failed tests": log_text.failed_test,
    "MIOpen's run-time warnings": log_text.miopen_warning,
}


def _write(path: Path, parts: Iterable[str]) -> Path:
    with path.open("w") as file:
        file.writelines(parts)
    return path


def _doctor(path: Path) -> Cost:
    return cost([*DOCTOR, "log", path, "--format", "json"], exit_codes=(1,))


def _beside_grep(name: str, path: Path, at_most: float, rounds: int) -> Figure:
    ours, grep = medians(
        lambda: _doctor(path).seconds,
        lambda: cost(["grep", "-c", "error", path]).seconds,
        rounds=rounds,
    )
    detail = f"{path.stat().st_size / MB:.0f} MB: {ours:.2f} s, grep {grep:.2f} s"
    return Figure(f"log / grep, {name}", ours / grep, "x", at_most=at_most, detail=detail)


def _speeds(path: Path, scale: int) -> Iterator[Figure]:
    size, rounds = 200 * MB * scale, 3 if scale == 1 else 1
    yield _beside_grep("a build", _write(path, log_text.log(log_text.build_step, size)), 8, rounds)
    whole = _doctor(path)
    yield Figure("log, peak memory", whole.peak_mb, "MB", at_most=150)
    tenth = _doctor(_write(path, log_text.log(log_text.build_step, size // 10)))
    detail = f"{whole.seconds:.2f} s, a tenth of the log {tenth.seconds:.2f} s"
    growth = whole.seconds / tenth.seconds
    yield Figure("log, time for ten times the size", growth, "x", at_most=12, detail=detail)
    peaks = []
    for name, piece in _FLOODS.items():
        yield _beside_grep(f"only {name}", _write(path, log_text.log(piece, size)), 20, rounds)
        peaks.append(_doctor(path).peak_mb)
    yield Figure("log, peak memory in those floods", max(peaks), "MB", at_most=150)


def _one_line(path: Path, scale: int) -> Figure:
    piece = "src/CMakeFiles/MIOpen.dir/tensor.cpp.o " * 1000
    parts = [
        *[piece] * (100 * MB * scale // len(piece)),
        "ld: final link failed: No space left on device",
    ]
    used = _doctor(_write(path, parts))
    detail = f"{100 * scale} MB in {used.seconds:.2f} s"
    return Figure(
        "log, peak memory for one long line", used.peak_mb, "MB", at_most=150, detail=detail
    )


def _beside_consultant(path: Path, scale: int) -> Iterator[Figure]:
    """On a smaller log, since buildlog-consultant holds all of it in memory."""
    program = shutil.which("analyse-build-log", path=str(Path(sys.executable).parent))
    if not program:
        print("buildlog-consultant is not installed, so it is left out", file=sys.stderr)
        return
    _write(path, log_text.log(log_text.build_step, 20 * MB * scale))
    ours, theirs = _doctor(path), cost([program, path], exit_codes=(0, 1))
    detail = (
        f"{20 * scale} MB: {ours.seconds:.2f} s and {ours.peak_mb:.0f} MB, "
        f"against {theirs.seconds:.2f} s and {theirs.peak_mb:.0f} MB"
    )
    yield Figure("log / buildlog-consultant", ours.seconds / theirs.seconds, "x", detail=detail)


def measure(scale: int) -> list[Figure]:
    with tempfile.TemporaryDirectory(prefix="rocm-doctor-bench-") as folder:
        path = Path(folder, "build.log")
        return [*_speeds(path, scale), _one_line(path, scale), *_beside_consultant(path, scale)]
