"""GPUs as the ROCm runtime reports them."""

import re
from typing import NamedTuple

from doctor.core.check import Context, once
from doctor.core.probe import in_time
from doctor.gpu import sysfs
from doctor.gpu.device import Gpu
from doctor.targets.ids import is_processor
from envs.runners.base import Runner
from envs.runners.sysroot import ROCMINFO, SysrootRunner
from envs.support.versions import newest_first

_SECONDS = 15


class Rocminfo(NamedTuple):
    text: str
    gpus: tuple[Gpu, ...] = ()
    xnack: bool | None = None
    failure: str = ""
    """The line that says why the runtime did not start."""
    hung: bool = False


@once
def rocminfo(context: Context) -> Rocminfo | None:
    """Its output, saved or fresh. It is run only if there is a GPU device for it to open."""
    runner = context.runner
    if not runner.runs_programs:
        saved = runner.read_text(ROCMINFO)
        return parse_rocminfo(saved) if saved else None
    if not runner.glob(sysfs.KFD, sysfs.DXG) or not (program := _find_program(runner)):
        return None
    # On a hung GPU it cannot even be killed, so it runs in a thread that can be abandoned.
    answer = in_time(min(_SECONDS, context.request.deadline / 2), lambda: _run(runner, program))
    return answer or Rocminfo("", failure="rocminfo gives no answer", hung=True)


def ran_with_current(context: Context, variable: str) -> bool:
    """False if its output was saved under another value of the variable than the one set now."""
    runner = context.runner
    then = runner.saved_variables if isinstance(runner, SysrootRunner) else runner.environ
    return then.get(variable) == runner.environ.get(variable)


def _run(runner: Runner, program: str) -> Rocminfo:
    done = runner.run([program])
    report = parse_rocminfo(done.output)
    last_words = done.output.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
    return report if done.ok else report._replace(failure=report.failure or last_words)


def _find_program(runner: Runner) -> str | None:
    chosen = f"{runner.environ.get('ROCM_PATH') or '/opt/rocm'}/bin/rocminfo"
    found = runner.which("rocminfo") or runner.which(chosen)
    usual = ("/opt/rocm*/bin/rocminfo", "/opt/rocm/core-*/bin/rocminfo")
    return found or next(iter(newest_first(runner.glob(*usual))), None)


def parse_rocminfo(output: str) -> Rocminfo:
    text = re.sub(r"\x1b\[[0-9;]{0,20}m|\r", "", output)
    head, *agents = re.split(r"(?m)^[ \t]{0,16}Agent [0-9]+[ \t]*$", text)
    gpus = tuple(
        _gpu(index, agent)
        for index, agent in enumerate(agents)
        if _field(agent, "Device Type") == "GPU"
    )
    suffix = re.search(r"amdhsa--gfx\S{1,30}:xnack([+-])", text)
    stated = suffix[1] if suffix else _field(head, "XNACK enabled")
    failure = re.search(r"(?:HSA_STATUS_ERROR|Unable to open |ROCk module is NOT).{0,200}", text)
    xnack = stated in ("+", "YES") if stated else None
    return Rocminfo(text, gpus, xnack, failure[0].strip() if failure else "")


def _field(section: str, name: str) -> str | None:
    match = re.search(rf"(?m)^[ \t]{{0,16}}{name}:(.*)", section)
    return match[1].strip()[:200] or None if match else None


def _gpu(index: int, agent: str) -> Gpu:
    target = (_field(agent, "Name") or "").partition(":")[0]
    node = sysfs.number(_field(agent, "Node"))
    sramecc = re.search(r":sramecc([+-])", agent)
    return Gpu(
        index if node is None else node,
        target if is_processor(target) else "",
        name=_field(agent, "Marketing Name"),
        uuid=_field(agent, "Uuid"),
        sramecc=sramecc[1] == "+" if sramecc else None,
    )
