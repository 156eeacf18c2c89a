"""Run the benchmarks at the usual size and at ten times that, and print one Markdown table."""

import argparse
import importlib
import sys

from bench.measure import Figure

AREAS = ("builds", "check", "gpu", "logs", "matrix")


def row(figure: Figure, scale: int) -> str:
    aims = (("at most", figure.at_most), ("at least", figure.at_least))
    aim = ", ".join(f"{word} {limit:.3g}" for word, limit in aims if limit is not None)
    aim += "" if figure.meets_aim else " (**missed**)"
    return (
        f"| {figure.name} | {scale} | {figure.value:.3g} {figure.unit} | {aim} | {figure.detail} |"
    )


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("--area", choices=AREAS, action="append", help="(default: all)")
    parser.add_argument("--scale", type=int, action="append", help="(default: 1 and 10)")
    args = parser.parse_args()
    print("| Figure | Size | Result | Aim | Measured |\n|---|---|---|---|---|", flush=True)
    missed = False
    for area in args.area or AREAS:
        for scale in args.scale or (1, 10):
            for figure in importlib.import_module(f"bench.{area}").measure(scale):
                print(row(figure, scale), flush=True)
                missed |= not figure.meets_aim
    return int(missed)


sys.exit(main())
