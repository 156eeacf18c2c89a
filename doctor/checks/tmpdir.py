"""The temp directory, resolved as clang, comgr and std::filesystem resolve it.

All three take the first of four variables that is set, and none falls back to /tmp if that
one is bad. Python and g++ do fall back, so the fault is easy to miss.
"""

import shlex

from doctor.checkout import projects
from doctor.core.causes import finding
from doctor.core.check import Check, Context, Outcome
from doctor.core.model import Finding, Fix
from doctor.fixes.advice import set_variables
from doctor.gpu.miopen_caches import TEMP_VARIABLES
from envs.queries.capacity import NEAREST_EXISTING, free_bytes, size
from envs.runners.base import Runner

_LOW_SPACE = 32 << 20
_TRY_WRITING = """
[ -e "$1" ] || { echo "does not exist"; exit; }
[ -d "$1" ] || { echo "is a file, not a directory"; exit; }
d=$(mktemp -d "$1/rocm-doctor-XXXXXX") || exit
dd if=/dev/zero of="$d/probe" bs=65536 count=16 status=none
status=$?; rm -rf "$d"; exit $status
"""
_CAN_CREATE = NEAREST_EXISTING + '[ -d "$path" ] && [ -w "$path" ]'


def check_temp_folder(context: Context) -> Outcome:
    runner = context.runner
    variable = next((name for name in TEMP_VARIABLES if name in runner.environ), None)
    folder = runner.environ[variable] if variable else "/tmp"
    facts = {"tmpdir": {"path": folder, "variable": variable}}
    found = _fault(context, variable, folder)
    return Outcome("" if found else f"{folder} is writable", [found] if found else [], facts)


def _fault(context: Context, variable: str | None, folder: str) -> Finding | None:
    runner = context.runner
    name = f"{variable}={folder}" if variable else folder
    subject = variable or folder
    if not folder:
        return finding(
            "tmpdir.unusable",
            f"{variable} is set but empty. std::filesystem::temp_directory_path throws on that, "
            "so MIOpen fails when it runs, and clang writes its files to the current directory.",
            severity="error" if "miopen" in projects(context) else "warning",
            subject=subject,
            fix=_use_another(runner, folder),
        )
    flaw, complaint = _try_writing(runner, folder)
    if "No space" in complaint or "quota" in complaint:
        summary = f"The temp directory {name} is full. clang and hiprtc stop when a write fails."
        fix = _use_another(runner, folder, "Free some space there, or set")
        return finding(
            "resources.disk-full", summary, subject=subject, evidence=[complaint], fix=fix
        )
    if flaw:
        return finding(
            "tmpdir.unusable",
            f"The temp directory {name} {flaw}. clang cannot compile HIP without it, "
            "and hiprtc fails with an empty log.",
            subject=subject,
            evidence=[complaint],
            fix=_create(runner, variable, folder, flaw) or _use_another(runner, folder),
        )
    if (free := free_bytes(runner, folder)) is not None and free < _LOW_SPACE:
        summary = (
            f"The temp directory {name} has only {size(free)} free, too little for large kernels."
        )
        fix = _use_another(runner, folder, "Free some space there, or set")
        return finding("resources.disk-full", summary, severity="warning", subject=subject, fix=fix)
    return None


def _try_writing(runner: Runner, folder: str) -> tuple[str, str]:
    """What is wrong with the directory, and the system's error message. Both empty if it works."""
    if not folder.startswith("/"):
        return "is a relative path, which means another directory in each build step", ""
    done = runner.shell(_TRY_WRITING, folder)
    if done.timed_out:
        return "does not answer, like a lost network mount", ""
    if done.ok:
        return done.stdout.strip(), ""
    return "cannot be written", f"{folder}: {done.stderr.rpartition(': ')[2].strip()}"


def _create(runner: Runner, variable: str | None, folder: str, flaw: str) -> Fix | None:
    """Only on the host: a directory made in a sandbox disappears with it."""
    if flaw != "does not exist" or not runner.is_host or not runner.shell(_CAN_CREATE, folder).ok:
        return None
    if variable is None:
        return Fix("Create /tmp, open to all users.", ("mkdir -m 1777 /tmp",))
    return Fix(f"Create the directory, or unset {variable}.", (f"mkdir -p {shlex.quote(folder)}",))


def _use_another(runner: Runner, bad: str, lead: str = "Set") -> Fix:
    for folder in ("/tmp", "/var/tmp", "/dev/shm", runner.environ.get("HOME", "")):
        roomy = folder != bad and (free_bytes(runner, folder) or 0) >= _LOW_SPACE
        if roomy and _try_writing(runner, folder) == ("", ""):
            return set_variables(f"{lead} TMPDIR to a directory that works.", {"TMPDIR": folder})
    return Fix(f"{lead} TMPDIR to a directory that exists, is writable and has room.")


CHECKS = (Check("tmpdir.usable", check_temp_folder),)
