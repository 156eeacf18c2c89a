"""One plan for all findings, and carrying it out."""

import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from doctor.core.model import Finding
from doctor.fixes.advice import exports
from envs.catalog.packages import merge_commands, succeeded
from envs.runners.base import Runner


@dataclass(frozen=True)
class Plan:
    commands: tuple[str, ...]
    """These change the machine."""
    variables: dict[str, str | None]
    defines: dict[str, str]
    by_hand: tuple[Finding, ...]

    def followed_by(self, other: "Plan") -> "Plan":
        commands = tuple(dict.fromkeys((*self.commands, *other.commands)))
        variables, defines = self.variables | other.variables, self.defines | other.defines
        return Plan(commands, variables, defines, other.by_hand)


def make_plan(findings: Sequence[Finding]) -> Plan:
    commands: list[str] = []
    variables: dict[str, str | None] = {}
    defines: dict[str, str] = {}
    by_hand = []
    for found in findings:
        fix = found.fix
        if found.severity == "info":
            continue
        if fix.manual or not (fix.commands or fix.defines or fix.without):
            by_hand.append(found)
            continue
        commands += [text for text in fix.commands if text not in exports(fix.variables)]
        variables |= fix.variables
        # Turn a feature off only if there is no other fix.
        defines |= fix.defines if fix.commands or fix.defines else fix.without
    return Plan(merge_commands(commands), variables, defines, tuple(by_hand))


def run_command(runner: Runner, command: str) -> bool:
    """Run on this terminal, so that sudo can ask for a password. Output goes to stderr."""
    # The advice for an ordinary user says sudo. In their own root filesystem they are root already.
    script = f'sudo() {{ env "$@"; }}; {command}' if runner.is_root else command
    launch = runner.launch(["/bin/sh", "-c", script], {"TMPDIR": str(runner.scratch)}, None)
    code = subprocess.call(
        launch.argv, env=launch.environ, cwd=launch.cwd, stdin=subprocess.DEVNULL, stdout=sys.stderr
    )
    return succeeded(command, code)
