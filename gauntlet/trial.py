"""Putting one case to the doctor and to the real build, and comparing what they say."""

import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gauntlet.cases import Case
from gauntlet.scene import Json, Scene, faults_in, run_doctor

_MOST_ROUNDS = 5


@dataclass(frozen=True)
class Trial:
    case: Case
    failed: bool
    """What the real build, and the use of it, did."""
    errors: tuple[str, ...]
    warnings: tuple[str, ...]
    from_log: str | None = None
    cured: bool | None = None
    """None: the advice holds no command or option that a program could apply."""
    transcript: Sequence[str] = ()

    @property
    def foreseen(self) -> bool:
        return set(self.case.causes) <= {*self.errors, *self.warnings}

    @property
    def named(self) -> bool:
        return self.from_log in self.case.causes

    @property
    def false_alarms(self) -> tuple[str, ...]:
        return tuple(cause for cause in self.errors if cause not in self.case.causes)


def attempt(case: Case) -> Trial:
    with (
        tempfile.TemporaryDirectory(prefix="gauntlet-") as folder,
        Scene(case, Path(folder)) as scene,
    ):
        faults = scene.examine()
        errors = tuple(found["id"] for found in faults if found["severity"] == "error")
        warnings = tuple(found["id"] for found in faults if found["severity"] == "warning")
        was_configured = scene.build_dir.exists()
        built = scene.build()
        transcript = [*map(str, faults), built.stdout]
        if built.ok or not case.causes:
            return Trial(case, not built.ok, errors, warnings, transcript=transcript)
        from_log = _first_cause(scene, built.stdout)
        cured = _is_cured(scene, faults, transcript, keep_folder=was_configured)
        return Trial(case, True, errors, warnings, from_log, cured, transcript)


def _first_cause(scene: Scene, output: str) -> str | None:
    log = scene.work / "build.log"
    log.write_text(output)
    return next((str(found["id"]) for found in faults_in(run_doctor("log", str(log)))), None)


def _is_cured(
    scene: Scene, faults: list[Json], transcript: list[str], *, keep_folder: bool
) -> bool | None:
    """Follow the advice and build. If that fails ask again, since one fault can hide another."""
    followed: list[Json] = []
    built_with = dict(scene.defines)
    for _ in range(_MOST_ROUNDS):
        fresh = [found for found in faults if _applies(found["fix"]) and found not in followed]
        if not fresh and scene.defines == built_with:
            break
        if not keep_folder:
            shutil.rmtree(scene.build_dir, ignore_errors=True)
        transcript.append(scene.follow(fresh))
        followed, built_with = followed + fresh, dict(scene.defines)
        rebuilt = scene.build()
        transcript.append(rebuilt.stdout)
        if rebuilt.ok:
            return True
        shutil.rmtree(scene.build_dir, ignore_errors=True)
        faults = scene.examine()
        transcript += map(str, faults)
    return False if followed else None


def _applies(fix: Json) -> bool:
    return bool(fix["commands"] or fix["defines"] or fix["without"])
