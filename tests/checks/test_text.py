import re
import shlex
import subprocess

from hypothesis import given, settings
from hypothesis import strategies as st

from doctor.core.causes import all_causes
from doctor.render.terminal import WIDTH, command
from tests.support.commands import doctor

BAD_TEMP = {"TMPDIR": "/etc/passwd/\x1b[31m[bold]x", "NO_COLOR": None, "FORCE_COLOR": None}


def test_a_pipe_gets_plain_lines_that_fit():
    ran = doctor("--only", "tmpdir,resources,gpu", "--verbose", env=BAD_TEMP)
    assert ran.code == 1
    assert "error tmpdir.unusable (environment)" in ran.out
    assert "\x1b" not in ran.out
    assert max(map(len, ran.out.splitlines())) <= WIDTH


def test_colour_is_ours_alone_and_no_color_turns_it_off():
    coloured = doctor("--only", "tmpdir", env=BAD_TEMP | {"FORCE_COLOR": "1", "TERM": "xterm"})
    assert "\x1b[1;31merror" in coloured.out
    assert "/etc/passwd/[bold]x" in coloured.out
    plain = doctor("--only", "tmpdir", env=BAD_TEMP | {"FORCE_COLOR": "1", "NO_COLOR": "1"})
    assert "\x1b" not in plain.out


@settings(max_examples=60)
@given(st.lists(st.text("ab -;'\"$\\*#=", min_size=1, max_size=30), min_size=1, max_size=12))
def test_a_wrapped_command_runs_as_the_original(words):
    rows = command(shlex.join(["printf", "%s\\n", *words]), indent=4)
    pasted = "\n".join("".join(text for text, _ in row) for row in rows)
    done = subprocess.run(pasted, shell=True, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == words


def test_explain_lists_every_cause_and_tells_of_one_or_of_a_family():
    listed = doctor("explain").out
    assert all(cause_id in listed for cause_id in all_causes())
    assert max(map(len, listed.splitlines())) <= WIDTH
    assert "-DBoost_USE_STATIC_LIBS=OFF" in doctor("explain", "Boost.Static-Missing").out
    family = doctor("explain", "xnack", "--format", "json").json["causes"]
    assert {"xnack.mismatch", "xnack.disabled"} <= {cause["id"] for cause in family}


def test_a_check_that_only_warns_is_not_called_failed():
    ran = doctor("--only", "cache", env={"MIOPEN_CACHE_DIR": "/tmp/kernels"})
    assert ran.code == 0
    assert re.fullmatch(r"1 warning\. Checks: .*1 with findings.*", ran.out.splitlines()[-1])
    assert "failed" not in ran.out
