"""Result files as people save them, and as a hostile pull request could write them."""

import copy
import json
import os
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from ci.cli import main
from ci.reports import write_reports
from ci.results import read_results
from tests.support.commands import rocm_ci
from tests.support.results import cell, error, load, save

PIECES = [
    *("<script>", "</pre>", "<img src=x>", "<!--", "]]>", "&amp;", '"', "'", "{{7*7}}", "\\"),
    *("[a](b)", "![a](b)", "```", "~~~", "`", "|", "**", "_", "# ", "- ", "1. ", "---", "    "),
    *("\n", "\r", "\0", "\x1b[31m", "\x1b]0;t\x07", "\u202e", "\u2028", "\ud800", "\uffff", "é"),
]


def cells_full_of(text):
    found = error(text, text, text, subject=text, place=text)
    found["fix"] = {"text": text, "commands": [text]}
    texts = ("project", "env", "stage", "reason", "variant", "depth", "reproduce", "rocm_version")
    fields = dict.fromkeys((*texts, "verdict_reason"), text) | {
        "target": text,
        "log": "a.log",
        "verdict": "new",
        "stage_seconds": {"build": 1.5},
        "cache_hit_rate": 0.5,
        "disabled": {text: text},
        "retries": [text],
        "costs": [{"file": text, "seconds": 1, "peak_bytes": 1 << 30}],
        "tests": [{"name": text, "status": "failed", "output": text}],
        "judgements": [{"what": text, "verdict": "fixed"}],
    }
    return [cell("failed", found, **fields, id=text), cell(**fields, id=f"{text}2")]


def html_shape(page):
    shape = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, pairs: shape.append((tag, *(name for name, _ in pairs)))
    parser.handle_comment = shape.append
    parser.feed(page)
    return shape


def shapes(folder, text):
    """The structure of each report. If text stays text, it is the same whatever the text is."""
    save(folder, *cells_full_of(text))
    (folder / "logs" / "a.log").write_text(text, errors="replace")
    write_reports(folder, read_results(folder))
    markdown = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    return (
        html_shape((folder / "report.html").read_text()),
        html_shape(markdown.render((folder / "summary.md").read_text())),
        [(item.tag, *item.attrib) for item in ElementTree.parse(folder / "junit.xml").iter()],
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("results")


@pytest.fixture(scope="module")
def plain_shapes(folder):
    return shapes(folder, "plain")


@settings(max_examples=150)
@given(pieces=st.lists(st.sampled_from(PIECES), min_size=1, max_size=8), at=st.integers(0, 8))
def test_markup_stays_text_in_every_format(folder, plain_shapes, pieces, at):
    assert shapes(folder, "".join([*pieces[:at], "x", *pieces[at:]])) == plain_shapes


def test_the_page_needs_nothing_that_jenkins_forbids(plain_shapes):
    names = {name for item in plain_shapes[0] for name in item}
    assert {"link", "svg", "details"} <= names
    assert not names & {"script", "style", "img", "iframe", "onclick"}


def test_secrets_and_control_codes_reach_no_report(tmp_path):
    text = "\x1b[2Jhttps://bot:hunter2pass@example.com/x ghp_" + "a" * 36
    save(tmp_path / "in", *cells_full_of(text), logs={"a.log": text})
    ran = rocm_ci("report", tmp_path / "in", "--out", tmp_path / "out")
    files = ("report.html", "summary.md", "junit.xml", "results.json")
    for shown in (ran.out, *((tmp_path / "out" / name).read_text() for name in files)):
        assert "example.com" in shown
        assert not any(part in shown for part in ("hunter2pass", "ghp_a", "\x1b"))


def places(value, path=()):
    items = value.items() if isinstance(value, dict) else enumerate(value)
    for key, item in items:
        yield (*path, key)
        if isinstance(item, dict | list):
            yield from places(item, (*path, key))


WHOLE = {"schema": 1, "cells": cells_full_of("x")}
ODD_VALUES = [None, True, -1, 10**400, 1e308, float("nan"), "", " ", "\0/..", "x" * 5000, [], {}]


@settings(max_examples=300)
@given(place=st.sampled_from([*places(WHOLE)]), value=st.sampled_from(ODD_VALUES))
def test_any_value_anywhere_gives_a_report_or_a_refusal(folder, place, value):
    inner = data = copy.deepcopy(WHOLE)
    for key in place[:-1]:
        inner = inner[key]
    inner[place[-1]] = value
    odd = folder / "odd.json"
    odd.write_text(json.dumps(data))
    assert main(["compare", str(odd), str(odd), "--out", str(folder / "out")]) in (0, 1, 2, 3)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "not valid JSON"),
        (json.dumps(WHOLE)[:200], "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ('{"schema": 1, "findings": []}', "cells is missing"),
        ('{"schema": 2, "cells": []}', "Upgrade"),
        ('{"schema": 1, "cells": []}', "holds no"),
        (json.dumps({"schema": 1, "cells": [cell("pased")]}), "Did you mean 'passed'?"),
    ],
    ids=["empty", "truncated", "deep", "a doctor's report", "newer", "no cell", "a typo"],
)
def test_a_bad_file_is_refused_by_name_and_nothing_is_written(tmp_path, text, words):
    (tmp_path / "bad.json").write_text(text)
    ran = rocm_ci("report", tmp_path / "bad.json", "--out", tmp_path / "out")
    assert ran.code == 2
    assert "bad.json" in ran.err
    assert words in ran.err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    text = json.dumps({"Schema": 1, "Cells": [cell(" Passed ")]}, indent=1)
    (tmp_path / "results.json").write_text(text, encoding, newline="\r\n")
    assert rocm_ci("report", tmp_path, "--out", tmp_path / "out").code == 0


def test_no_file_outside_the_results_folder_is_read(tmp_path):
    private = tmp_path / "private" / "notes.log"
    private.parent.mkdir()
    private.write_text("not for the report")
    names = [str(private), "../private/notes.log", "../../private/notes.log", "link", "pipe", ".."]
    plain = save(tmp_path / "plain", *(cell("failed", target=name, log=name) for name in names))
    (plain / "logs" / "link").symlink_to(private)
    os.mkfifo(plain / "logs" / "pipe")
    linked = save(tmp_path / "linked", cell("failed", log="notes.log"))
    (linked / "logs").rmdir()
    (linked / "logs").symlink_to(private.parent)

    assert rocm_ci("report", plain, linked, "--out", tmp_path / "out").code == 1

    assert {item["log"] for item in load(tmp_path / "out")} == {None}
    written = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert not any("not for the report" in path.read_text() for path in written)


def test_a_results_file_that_is_a_link_is_refused(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "results.json").symlink_to(save(tmp_path / "other", cell()) / "results.json")
    ran = rocm_ci("report", tmp_path / "in", "--out", tmp_path / "out")
    assert (ran.code, "a link" in ran.err) == (2, True)


def test_a_sparse_matrix_does_not_make_a_page_of_its_square(tmp_path):
    cells = (cell(target=f"gfx{number}", env=f"distro-{number}") for number in range(400))
    write_reports(tmp_path, read_results(save(tmp_path, *cells)))
    assert (tmp_path / "report.html").read_text().count("<td") < 400 * 20


def test_a_crash_is_told_from_a_refusal(monkeypatch, take_crashes):
    assert main(["compare", "nowhere", "nowhere"]) == 2
    assert take_crashes() == ""
    monkeypatch.setattr("ci.cli.compare.run", lambda _: 1 // 0)
    assert main(["compare", "nowhere", "nowhere"]) == 2
    assert "ZeroDivisionError" in take_crashes()
