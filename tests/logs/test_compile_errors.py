"""Plain mistakes in the source, as the host's g++ reports them."""

import subprocess
from urllib.parse import unquote

import pytest

from tests.support.commands import doctor
from tests.support.logs import errors, findings

HEADER = "template <class T> struct Box {\n  T value;\n  T get() { return this->valeu; }\n};\n"
MAIN = '#include "box.hpp"\nint main() { return Box<int>{}.get() + Box<char>{}.get(); }\n'


def compile_log(folder, **files):
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / name.replace("_", ".")).write_text(text)
    argv = ["g++", "-fsyntax-only", folder / "main.cpp"]
    return subprocess.run(argv, capture_output=True, text=True, check=False).stderr


@pytest.fixture(scope="module")
def typo(tmp_path_factory):
    """One mistake in a template, under a path that is long and has a colon and a space."""
    folder = tmp_path_factory.mktemp("typo") / f"job:{'long' * 20} name"
    return folder, compile_log(folder, box_hpp=HEADER, main_cpp=MAIN)


def test_one_typo_is_one_finding_with_its_instantiations_and_its_source(typo):
    folder, log = typo
    (found,) = findings(log)
    assert (found.id, found.confidence, found.count) == ("code.error", "certain", 2)
    assert (found.place, found.place_line) == (f"{folder}/box.hpp", 3)
    assert found.compiling == f"{folder}/main.cpp"


def test_the_terminal_gives_the_error_once_and_never_wraps_a_path(typo):
    folder, log = typo
    shown = doctor("log", stdin=log.encode()).out
    assert f"{folder}/box.hpp:3:" in shown
    assert f"{folder}/main.cpp" in shown
    assert " ".join(shown.split()).count("has no member named") == 1


def test_sarif_points_at_the_source_line(typo):
    folder, log = typo
    (result,) = doctor("log", "--format", "sarif", stdin=log.encode()).json["runs"][0]["results"]
    location = result["locations"][0]["physicalLocation"]
    assert unquote(location["artifactLocation"]["uri"]) == f"file://{folder}/box.hpp"
    assert location["region"]["startLine"] == 3


def test_sarif_doubles_braces_in_a_message(tmp_path):
    log = compile_log(tmp_path, main_cpp="int main() {")
    (result,) = doctor("log", "--format", "sarif", stdin=log.encode()).json["runs"][0]["results"]
    assert "}}" in result["message"]["text"]


def test_separate_mistakes_stay_apart_and_share_one_fix(tmp_path):
    log = compile_log(tmp_path, main_cpp="int f() { return a; }\nint g() { return b; }\n")
    assert [found.place_line for found in findings(log)] == [1, 2]
    assert doctor("log", stdin=log.encode()).out.count("Fix: ") == 1


@pytest.mark.parametrize(
    "source",
    [
        "#error No space left on device\n",
        'static_assert(false, "Memory access fault by GPU node-1");\n',
        'int x = report("Could not resolve host: example.org");\n',
    ],
)
def test_the_sources_own_words_trigger_no_rule(tmp_path, source):
    assert [cause for cause, _ in errors(compile_log(tmp_path, main_cpp=source))] == ["code.error"]
