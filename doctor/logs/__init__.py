"""Why did this build or run fail?

A log passes through these modules in turn: `inputs` opens it, `blocks` decodes it, `scan` finds the
lines that `rules` match, `verdict` picks the root causes, `fallback` names a likely cause for an
unknown one, `log_setting` reads what was being built, `reassess` corrects the causes by that,
`certainty` says which are proved, and `findings` words the result.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from doctor.core.model import Report
from doctor.logs.blocks import read_blocks
from doctor.logs.findings import Judged, findings_for
from doctor.logs.inputs import open_logs
from doctor.logs.log_setting import Installer, LogSetting, read_setting
from doctor.logs.reassess import reassess
from doctor.logs.rules import load_rules
from doctor.logs.run_ending import outcome_of
from doctor.logs.scan import Scan
from doctor.logs.verdict import judge

if TYPE_CHECKING:
    from envs.catalog.distro import Distro

OnProgress = Callable[[str, int], None]


def analyse(
    paths: Sequence[str | Path],
    *,
    distro: Distro | None = None,
    rule_files: Sequence[str | Path] = (),
    installer: Installer | None = None,
    on_progress: OnProgress | None = None,
) -> Report:
    """Findings for files, directories, URLs or `-`.

    `distro` is used where a log does not show its own. `on_progress` gets a log's name and the
    number of bytes read so far.
    """
    rules = load_rules(rule_files)
    judged: list[Judged] = []
    logs = []
    for name, stream in open_logs(paths):
        blocks = read_blocks(stream)
        scan = Scan(rules, name).read(
            _counted(name, blocks, on_progress) if on_progress else blocks
        )
        judged.append(judge_scan(scan, distro, installer))
        outcome = outcome_of(scan, judged[-1].hits)
        logs.append({"file": name, "lines": scan.lines, "outcome": outcome})
    failed = (log for log in judged if any(hit.severity == "error" for hit in log.hits))
    settings = (log.setting for log in (*failed, *judged))
    facts = {"logs": logs, **_facts(next(settings, LogSetting(distro=distro)))}
    return Report(findings_for(judged), facts=facts)


def judge_scan(scan: Scan, distro: Distro | None, installer: Installer | None = None) -> Judged:
    hits = judge(scan)
    root = next((hit for hit in hits if hit.severity == "error"), None)
    setting = replace(read_setting(scan, root, distro), installer=installer)
    return Judged(reassess(hits, setting), setting)


def _counted(name: str, blocks: Iterable[bytes], on_progress: OnProgress) -> Iterator[bytes]:
    done = 0
    for block in blocks:
        on_progress(name, done := done + len(block))
        yield block


def _facts(setting: LogSetting) -> dict[str, Any]:
    facts = {"setting": setting.as_fact()}
    if setting.distro:
        facts["distro"] = {"id": setting.distro.id, "version": setting.distro.version}
    return facts
