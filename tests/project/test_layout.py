import re
import shlex
import subprocess

import pytest

from ci.cli import COMMAND_LINE as ROCM_CI
from doctor.cli import COMMAND_LINE as ROCM_DOCTOR
from tests.support.commands import ROOT, doctor, run_module

PROGRAMS = {"doctor": ROCM_DOCTOR, "ci": ROCM_CI}
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    ("module", "name"), [(module, name) for module, it in PROGRAMS.items() for name in it.commands]
)
def test_every_command_has_examples_that_parse(module, name):
    program = PROGRAMS[module]
    examples = run_module(module, name, "--help").out.partition("examples:")[2]
    commands = re.findall(rf"{program.prog} ([^|>#\n]*)", examples)
    assert commands
    for command in commands:
        words = shlex.split(command)
        words = words if words[0] in program.commands else [program.default, *words]
        program.parser(words[:1]).parse_args(words)


@pytest.mark.parametrize(("module", "flag"), [("doctor", "--gpu-targets"), ("ci", "--depth")])
def test_bash_completion_loads_and_knows_the_flags(module, flag):
    script = run_module(module, "--completion", "bash").out
    loaded = subprocess.run(
        ["bash", "-c", f"{script}\ncomplete -p"], capture_output=True, text=True
    )
    assert PROGRAMS[module].prog in loaded.stdout
    assert flag in script


def test_the_page_of_causes_is_the_catalogue():
    assert (ROOT / "docs/causes.md").read_text() == doctor("explain", "--format", "markdown").out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_picture_of_the_layout_has_every_package():
    page = (ROOT / "docs/architecture.md").read_text()
    drawn = set(re.findall(r"(\w+)/ ", page.split("```")[1]))
    packages = (
        path.parent for top in ("ci", "doctor", "envs") for path in ROOT.glob(f"{top}/*/*.py")
    )
    assert {package.name for package in packages} <= drawn
    named = re.findall(r"`((?:ci|doctor|envs)/[\w/.]+)`", page)
    assert [path for path in named if "FAMILY" not in path and not (ROOT / path).exists()] == []
