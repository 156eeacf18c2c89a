"""The C compiler. MIOpen enables C, so a stale CC stops configure at its first line."""

from doctor.checkout import checkout, projects
from doctor.core.causes import finding
from doctor.core.check import Check, Context, Outcome, Skip
from doctor.core.model import Finding, Fix
from doctor.core.probe import error_line, probe
from doctor.fixes.advice import configure_with, install, set_variables
from doctor.toolchain import named_command, required_toolchain

_OPTION = "CMAKE_C_COMPILER"


def check_c_compiler(context: Context) -> Outcome | Finding:
    tree = checkout(context)
    if not ("C" in tree.languages if tree else "miopen" in projects(context)):
        raise Skip("the project does not enable C")
    origin, command = named_command(context, _OPTION, "CC")
    own = required_toolchain(context).cc
    if not command and not own:
        fix = Fix("Install gcc.", install(context, "cxx"))
        summary = "The project enables C, and there is no C compiler."
        return finding("dependency.missing", summary, subject="cc", fix=fix)
    if not command:
        return Outcome(str(own))
    done = probe(context, [*command, "-fsyntax-only", "-x", "c", "/dev/null"])
    if done.ok:
        return Outcome(" ".join(command))
    return finding(
        "dependency.missing",
        f"{origin} names {' '.join(command)}, which does not work, and the project enables C.",
        subject=command[0],
        evidence=[error_line(context, done.output)],
        fix=_use_another(origin, own),
    )


def _use_another(origin: str, own: str | None) -> Fix:
    if origin == "CC":
        return set_variables("Unset CC, or load the module that it came with.", {"CC": None})
    if not own:
        return Fix(f"Name a C compiler that works in {_OPTION}.")
    return configure_with({_OPTION: own})


CHECKS = (Check("cxx.c-compiler", check_c_compiler, after=("cxx.compiler",)),)
