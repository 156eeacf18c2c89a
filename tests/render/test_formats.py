import json
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from doctor.core.causes import finding
from doctor.core.model import CheckResult, Configure, Evidence, Fix, Report
from doctor.render import junit, markdown, sarif
from tests.support.commands import doctor
from tests.support.machines import Machine

MARKUP = "<img src=x> ]]> [a](http://b) | `c` **d** &amp; \x1b[31m\0\n```\n# e https://u:pw0rd@h/"
PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def report_with(text):
    fix = Fix(text, (text,))
    evidence = [Evidence(text, "my build.log", 24), Evidence("again", "/var/x.log", 30)]
    return Report(
        (
            finding("gpu.absent", text, subject=text, evidence=evidence, fix=fix),
            finding("gpu.small-bar", text, severity="warning"),
            finding("gpu.small-bar", text, severity="info"),
        ),
        tuple(CheckResult(f"a.{s}", s, text) for s in ("passed", "failed", "skipped", "crashed")),
        {"gpus": [{"node": node, "target": text} for node in (1, 2)]},
        Configure("src", "build", "Ninja", {"A": text}, 4, disabled={"b": text}),
    )


def shape(text):
    tokens = PARSER.parse(markdown.render(report_with(text)))
    return [(token.type, {child.type for child in token.children or ()}) for token in tokens]


def test_markup_changes_nothing_in_the_shape_of_markdown():
    assert shape(MARKUP) == shape("plain")
    assert "2 x (target: plain)" in markdown.render(report_with("plain"))


@settings(max_examples=300)
@given(st.text("ab1 .)\\`*_[]()<>&;#|~!-+=:/\n", max_size=12))
def test_escaped_text_reads_as_it_was_written(text):
    tokens = PARSER.parse(markdown.escape(text))
    pieces = [child for token in tokens for child in token.children or ()]
    assert {token.type for token in tokens} <= {"paragraph_open", "inline", "paragraph_close"}
    assert "".join(piece.content for piece in pieces if piece.type == "text") == " ".join(
        text.split()
    )


def test_junit_fails_only_for_errors_and_keeps_markup_as_text():
    suite = ElementTree.fromstring(junit.render(report_with(f"é{MARKUP}"))).find("testsuite")
    totals = [suite.get(name) for name in ("tests", "failures", "errors", "skipped")]
    assert totals == ["7", "1", "1", "1"]
    assert suite.find("*/failure").get("message").startswith("é<img src=x> ]]>")
    assert len({case.get("name") for case in suite}) == 7


def test_junit_of_a_clean_log_is_not_empty():
    assert ElementTree.fromstring(junit.render(Report())).find("testsuite").get("tests") == "1"


def test_sarif_has_rules_levels_and_places():
    (run,) = json.loads(sarif.render(report_with(MARKUP)))["runs"]
    rules, results = run["tool"]["driver"]["rules"], run["results"]
    assert [result["level"] for result in results] == ["error", "warning", "note"]
    assert all(rules[result["ruleIndex"]]["id"] == result["ruleId"] for result in results)
    place = results[0]["locations"][0]["physicalLocation"]
    assert (place["artifactLocation"]["uri"], place["region"]["startLine"]) == (
        "my%20build.log",
        24,
    )
    assert r"\[a\](http://b)" in results[0]["message"]["text"]
    assert not run["invocations"][0]["executionSuccessful"]


@pytest.mark.parametrize("renderer", [markdown, junit, sarif])
def test_no_secret_or_control_code_gets_through(renderer):
    text = renderer.render(report_with(MARKUP))
    assert [bad for bad in ("pw0rd", "\x1b", "\0", "u001b") if bad in text] == []


@pytest.mark.parametrize("format", ["markdown", "junit", "sarif"])
def test_each_format_from_the_command(tmp_path, format):
    ran = doctor("--sysroot", Machine(tmp_path).root, "--require-gpu", "--format", format)
    assert ran.code == 1
    assert "gpu.absent" in ran.out
