"""Can the build use the GPU targets that it is given?"""

from doctor.checks.targets.autodetect import missing_target_faults
from doctor.checks.targets.ck import ck_faults
from doctor.checks.targets.refused import refusal_finding, refusals
from doctor.checks.targets.spelling import spelling_faults
from doctor.cmake.gpu_targets import asked, named_project, requested_targets
from doctor.core.causes import finding
from doctor.core.check import Check, Context, Outcome, Skip, once
from doctor.core.model import Finding, Fix
from doctor.targets.gpu_table import processor
from doctor.targets.ids import SPIRV


@once
def usable_targets(context: Context) -> tuple[str, ...]:
    """The requested targets that the compiler accepts. Empty if there is no compiler."""
    refused = refusals(context)
    if refused is None:
        return ()
    return tuple(target for target in requested_targets(context) if target not in refused)


def check_list(context: Context) -> Outcome:
    targets = requested_targets(context)
    faults = [
        *spelling_faults(asked(context), named_project(context)),
        *missing_target_faults(context),
    ]
    if not context.runner.runs_programs:
        named = (str(t) for t in asked(context).reading.targets if t.processor != SPIRV)
        faults += [_unverified(target) for target in named if not processor(target)]
    return Outcome.of(faults, ", ".join(targets), targets=list(targets))


def _unverified(target: str) -> Finding:
    return finding(
        "targets.unsupported",
        f"{target} is not a GPU that the doctor knows, and a saved machine has no compiler to ask.",
        severity="warning",
        subject=target,
        fix=Fix("Check the spelling, or run the doctor where the compiler is."),
    )


def check_project(context: Context) -> Outcome:
    project = named_project(context)
    if project not in ("ck", None):
        raise Skip("only Composable Kernel limits its targets")
    if not requested_targets(context) or not (project or asked(context).origin):
        raise Skip("no target is named")
    faults = list(ck_faults(context, "warning" if project else "info"))
    return Outcome.of(faults, "Composable Kernel supports them together")


def check_compiler(context: Context) -> Outcome:
    if not requested_targets(context):
        raise Skip("no target to ask about")
    if (refused := refusals(context)) is None:
        raise Skip("no HIP compiler to ask")
    faults = [refusal_finding(context, target, line) for target, line in refused.items()]
    return Outcome.of(faults, f"accepts {', '.join(usable_targets(context))}")


CHECKS = (
    Check("targets.list", check_list, runs_programs=False),
    Check("targets.project", check_project, runs_programs=False),
    Check("targets.compiler", check_compiler, after=("cxx.compiler",)),
)
