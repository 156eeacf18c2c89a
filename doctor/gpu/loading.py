"""Whether code for some targets loads on a device, and what to do if it does not."""

from collections.abc import Collection

from doctor.core.causes import finding
from doctor.core.check import Context
from doctor.core.model import Finding, Fix, Severity
from doctor.fixes.advice import set_variables
from doctor.gpu.xnack_mode import VARIABLE, predict
from doctor.targets.ids import Target


def load_fault(
    context: Context, what: str, code: Collection[Target], device: Target, severity: Severity
) -> Finding | None:
    """`what` names the code, as in "The build" or a file."""
    if any(target.runs_on(device) for target in code):
        return None
    near = [target for target in code if target.is_for(device)]
    if wrong_mode := next((t for t in near if t.clashes(device) == ["xnack"]), None):
        mode = "on" if device.xnack else "off"
        return finding(
            "xnack.mismatch",
            f"{what} has {wrong_mode}, which cannot load with XNACK {mode}.",
            severity=severity,
            subject=str(wrong_mode),
            fix=_mode_fix(context, wrong_mode),
        )
    held = ", ".join(sorted(map(str, near or code)))
    return finding(
        "targets.no-code-object",
        f"{what} has no code for {device if near else device.processor}, only for {held}.",
        severity=severity,
        subject=device.processor,
        fix=Fix(
            f"Build with {device.processor} among the targets. If that GPU is not meant to be "
            "used, hide it with ROCR_VISIBLE_DEVICES."
        ),
    )


def _mode_fix(context: Context, target: Target) -> Fix:
    rebuild = f"build for {target._replace(xnack=None)}, which runs in either mode"
    value = "1" if target.xnack else "0"
    outcome = predict(context, value)
    already_asked = context.runner.environ.get(VARIABLE) == value
    if outcome.obstacle and target.xnack:
        return Fix(f"XNACK cannot be turned on here: {outcome.reason}. Fix that, or {rebuild}.")
    if already_asked:
        return Fix(f"{VARIABLE}={value} has no effect here, so {rebuild}.")
    return set_variables(f"Run with {VARIABLE}={value}, or {rebuild}.", {VARIABLE: value})
