"""Can MIOpen keep its compiled kernels and tuning results?"""

import glob
import shlex
from collections.abc import Iterator

from doctor.cmake.gpu_targets import named_project
from doctor.core.causes import finding
from doctor.core.check import Check, Context, Outcome, Skip
from doctor.core.model import Finding, Fix, Severity
from doctor.fixes.advice import set_variables
from doctor.gpu.databases import damage
from doctor.gpu.device import run_time_severity
from doctor.gpu.miopen_caches import (
    KERNEL_CACHE,
    USER_DATABASE,
    Store,
    stores,
    temp_folder,
    volume_of,
    volumes,
)
from doctor.gpu.survey import visible_gpus
from envs.queries.capacity import NEAREST_EXISTING

_SYSTEM_DATABASE = "MIOPEN_SYSTEM_DB_PATH"
_NOT_READ = {
    "MIOPEN_CACHE_DIR": KERNEL_CACHE,
    "MIOPEN_CACHE_PATH": KERNEL_CACHE,
    "MIOPEN_CUSTOM_CACHE_PATH": KERNEL_CACHE,
    "MIOPEN_USER_DB_DIR": USER_DATABASE,
}
_DATABASES = ("*.ukdb", "*/*.ukdb", "*.udb", "*.udb.txt", "*.ufdb.txt")
_MOST_DATABASES = 40
# Prints the first reason why a write would fail below the directory "$1", if there is one.
_FIND_OBSTACLE = """
[ -d "$path" ] || { printf '%s is not a directory' "$path"; exit; }
[ -w "$path" ] && [ -x "$path" ] || { printf '%s is not writable' "$path"; exit; }
case $(stat -f -c '%a %b' -- "$path") in "0 "[1-9]*) printf '%s is full' "$path"; exit;; esac
for file in "$1"/[0-9]*.*/ "$1"/*.ukdb "$1"/*/*.ukdb "$1"/*.udb "$1"/*.u*db.txt; do
  [ ! -e "$file" ] || [ -w "$file" ] || { printf '%s is not writable' "$file"; exit; }
done
"""


def _stores(context: Context) -> list[Store]:
    if named_project(context) not in ("miopen", None):
        raise Skip("only MIOpen has these caches")
    return stores(context.runner.environ)


def _severity(context: Context, chosen: bool) -> Severity:
    """On a machine that only builds, nothing ever writes to the default directories."""
    return run_time_severity(context, "warning" if chosen or visible_gpus(context) else "info")


def _move_to_local_disk(store: Store) -> Fix:
    folder = f'"/tmp/miopen-$(id -u)/{store.title.split()[-1]}"'
    advice = f"Point {store.variable} at a directory of your own on a local disk."
    return Fix(advice, (f"mkdir -p {folder}", f"export {store.variable}={folder}"), manual=True)


def check_variables(context: Context) -> Outcome:
    _stores(context)
    environ = context.runner.environ
    faults = [
        finding(
            "cache.ignored-variable",
            f"{name} is set, but MIOpen does not read it from the environment.",
            severity="info" if environ.get(real) else "warning",
            subject=name,
            fix=set_variables(
                f"The variable is {real}.", {real: environ.get(real) or environ[name], name: None}
            ),
        )
        for name, real in _NOT_READ.items()
        if environ.get(name)
    ]
    faults += _missing_system_database(context)
    return Outcome.of(faults, "no misnamed variable is set")


def _missing_system_database(context: Context) -> Iterator[Finding]:
    folder = context.runner.environ.get(_SYSTEM_DATABASE)
    if folder and context.runner.runs_programs and not context.runner.is_dir(folder):
        yield finding(
            "dependency.missing",
            f"{_SYSTEM_DATABASE} names {folder}, which is not a directory, so MIOpen lacks its "
            "tuning data and precompiled kernels.",
            severity="warning",
            subject=_SYSTEM_DATABASE,
            fix=set_variables("Unset it to use the installed ones.", {_SYSTEM_DATABASE: None}),
        )


def check_file_system(context: Context) -> Outcome:
    wanted = _stores(context)
    if (mounted := volumes(context.runner)) is None:
        raise Skip("the list of mounts cannot be read")
    faults = []
    for store in wanted:
        volume = volume_of(context.runner.realpath(store.path), mounted)
        if volume and volume.is_network:
            effect = (
                "where its locks fail once several machines share it"
                if store.chosen
                else "so MIOpen may use the temp directory instead, and lose what it has stored"
            )
            summary = f"MIOpen's {store.title} {store.path} is on {volume.kind}, {effect}."
            faults.append(
                finding(
                    "cache.locked",
                    summary,
                    severity="warning" if store.chosen else "info",
                    subject=store.title,
                    fix=_move_to_local_disk(store),
                )
            )
    return Outcome.of(faults, "not on a network file system")


def check_writable(context: Context) -> Outcome:
    faults = [
        finding(
            "cache.unwritable",
            f"MIOpen cannot write its {store.title}: {obstacle}.",
            severity=_severity(context, store.chosen),
            subject=store.title,
            fix=_move_to_local_disk(store),
        )
        for store in _stores(context)
        if (obstacle := context.runner.shell(NEAREST_EXISTING + _FIND_OBSTACLE, store.path).stdout)
    ]
    return Outcome.of(faults + list(_unwritable_lock_directory(context)), "both can be written")


def _unwritable_lock_directory(context: Context) -> Iterator[Finding]:
    runner = context.runner
    folder = f"{temp_folder(runner.environ)}/miopen-lockfiles"
    if runner.exists(folder) and not (runner.is_dir(folder) and runner.can_read_and_write(folder)):
        yield finding(
            "cache.unwritable",
            f"MIOpen cannot write to {folder}, which all users share for its locks.",
            severity=_severity(context, chosen=False),
            subject="lock folder",
            fix=Fix(
                "Use a temp directory of your own, or ask its owner to run chmod 1777 on it.",
                ('export TMPDIR="$(mktemp -d)"',),
                manual=True,
            ),
        )


def check_integrity(context: Context) -> Outcome:
    folders = (glob.escape(store.path) for store in _stores(context))
    found = context.runner.glob(*(f"{folder}/{name}" for folder in folders for name in _DATABASES))
    paths = list(dict.fromkeys(found))[:_MOST_DATABASES]
    faults = [
        finding(
            "cache.corrupt",
            f"{path} is damaged: {why}.",
            severity=run_time_severity(context),
            subject=path,
            fix=Fix(
                "Move it aside while nothing uses MIOpen, which then starts a new one.",
                (shlex.join(["mv", "--", path, f"{path}.damaged"]),),
                manual=True,
            ),
        )
        for path in paths
        if (why := damage(context.runner, path))
    ]
    all_well = f"no damage in {len(paths)} databases" if paths else "no database yet"
    return Outcome.of(faults, all_well)


CHECKS = (
    Check("cache.variables", check_variables, runs_programs=False),
    Check("cache.file-system", check_file_system, runs_programs=False),
    Check("cache.writable", check_writable),
    Check("cache.integrity", check_integrity),
)
