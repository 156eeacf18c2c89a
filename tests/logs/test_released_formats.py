"""Files that the first release wrote or accepted, kept unchanged in `released/`, open whole."""

import json
from pathlib import Path

import pytest

from doctor.core.schema import read_report, report_to_json
from tests.support.commands import doctor_json

RELEASED = Path(__file__).with_name("released")


def assert_holds(new, old, where="report"):
    """Everything in `old` is in `new`, which may have more keys."""
    if isinstance(old, dict):
        for key in old:
            assert_holds(new[key], old[key], f"{where}.{key}")
    elif isinstance(old, list):
        for index, (ours, theirs) in enumerate(zip(new, old, strict=True)):
            assert_holds(ours, theirs, f"{where}[{index}]")
    else:
        assert new == old, where


@pytest.mark.parametrize("name", ["check-report.json", "log-report.json"])
def test_a_report_loses_nothing_when_it_is_read(name):
    saved = json.loads((RELEASED / name).read_text())
    assert_holds(report_to_json(read_report(RELEASED / name)), saved)


def test_a_rule_file_with_every_key_gives_the_finding_that_it_gave():
    [own, compile_error] = json.loads((RELEASED / "log-report.json").read_text())["findings"]
    log = (RELEASED / "build.log").read_bytes()
    flags = ("log", "--rules", RELEASED / "rules.toml", "--distro", "debian-12")
    ran = doctor_json(*flags, stdin=log)
    assert ran.ids() == [own["id"], compile_error["id"]]
    assert_holds(ran.findings()[0], own)
    assert doctor_json(*flags, stdin=log + b"licence granted\n").ids("warning") == [own["id"]]
