"""`--sysroot` against bare start-up, and the memory that `inspect` needs for a huge archive."""

import tempfile
from pathlib import Path

from bench.measure import DOCTOR, Figure, cost, medians
from envs.build.opening import prepare
from envs.catalog.definition import environments
from tests.support.machines import Machine


def measure(scale: int) -> list[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        return [_sysroot(Path(folder), 32 * scale), _inspect(scale)]


def _sysroot(folder: Path, gpus: int) -> Figure:
    Machine(folder, *["gfx942"] * gpus)
    check, start_up = medians(
        lambda: cost([*DOCTOR, "--sysroot", folder]).seconds,
        lambda: cost([*DOCTOR, "--version"]).seconds,
        rounds=21,
    )
    return Figure(
        f"--sysroot with {gpus} GPUs / --version",
        check / start_up,
        "x",
        at_most=1.5,
        detail=f"{check * 1000:.0f} ms / {start_up * 1000:.0f} ms",
    )


def _inspect(copies: int) -> Figure:
    sid = environments()["debian-sid"]
    root = Path(prepare(sid, engine="bubblewrap", extras=("composable-kernel",)).image)
    archive = max(root.glob("usr/lib/*/libdevice_*.a"), key=lambda path: path.stat().st_size)
    spent = cost([*DOCTOR, "inspect", *[archive] * copies, "--gpu-targets", "gfx90a"])
    return Figure(
        f"inspect of {copies} x CK's {archive.stat().st_size / 1e9:.1f} GB archive, peak memory",
        spent.peak_mb,
        "MB",
        at_most=300,
        detail=f"{spent.seconds:.2f} s",
    )
