"""Asking the compiler which GPU targets it accepts. Its answer overrules our table of GPUs."""

from collections.abc import Sequence

from doctor.core.check import Context
from doctor.core.probe import ask
from doctor.targets.typed import Reading
from doctor.toolchain import toolchain
from envs.support.process import Completed

WITHOUT_ROCM = ("-nogpulib", "-nogpuinc")


def ask_driver(context: Context, command: Sequence[str], targets: Sequence[str]) -> Completed:
    """Have the compiler driver check the targets, without compiling anything."""
    flags = [f"--offload-arch={target}" for target in targets]
    return ask(context, [*command, *flags, "-ccc-print-phases", "-c", *WITHOUT_ROCM, "/dev/null"])


def overruled_by_compiler(context: Context, reading: Reading) -> Reading:
    """Accept the targets that our table of GPUs rejects but the compiler accepts."""
    doubted = [mistake.target for mistake in reading.mistakes if mistake.target]
    tools = toolchain(context) if doubted else None
    if not tools or not tools.hip_command:
        return reading
    accepted = [it for it in doubted if ask_driver(context, tools.hip_command, [str(it)]).ok]
    return reading._replace(
        targets=tuple(dict.fromkeys([*reading.targets, *accepted])),
        mistakes=tuple(mistake for mistake in reading.mistakes if mistake.target not in accepted),
    )
