"""`rocm-ci bisect` on real builds in a real repository."""

import json
import random
import shlex
from dataclasses import replace

import pytest

from ci.bisect import trials
from ci.bisect.search import search
from ci.cli import main
from ci.results import write_results
from ci.source import history
from doctor.core.causes import finding
from tests.support.cells import log_of
from tests.support.history import Repository
from tests.support.plain import FILES, LIBRARY

BROKEN = FILES["lib/one.c"].replace("return ONE", "return uno")


class Project(Repository):
    """The plain project, with a history."""

    def __init__(self, plain, capsys):
        super().__init__(plain.source)
        self.plain, self.capsys = plain, capsys
        self.flags = ["--source", str(plain.source), "--gpu-targets=gfx90a"]
        self.flags += ["--mount", str(plain.prefix), f"-DVENDOR={plain.prefix}"]
        self.git("init", "-q", "-b", "main")
        self.good = self.commit()

    def harmless(self, count):
        return [self.commit() for _ in range(count)]

    def bisect(self, *flags):
        self.capsys.readouterr()
        self.code = main(["bisect", *self.flags, "--good", self.good, "--format=json", *flags])
        out, self.err = self.capsys.readouterr()
        return json.loads(out) if out else None


@pytest.fixture
def project(plain, capsys):
    return Project(plain, capsys)


def marks(found):
    return {tried["commit"]: tried["mark"] for tried in found["tried"]}


def test_it_finds_this_failure_behind_another_and_compiles_only_what_failed(project):
    project.harmless(2)
    other = project.commit({"lib/one.c": "#error another failure\n"})
    project.commit({"lib/one.c": FILES["lib/one.c"]})
    culprit = project.commit({"lib/one.c": BROKEN})
    project.commit({"lib/one.c": "\n\n" + BROKEN})
    project.write({"lib/one.c": "an edit that is not committed"})
    before = project.state()

    found = project.bisect()
    assert (project.code, found["first_bad"], "uno" in found["failure"]) == (0, culprit, True)
    assert marks(found)[other] == "skipped"
    assert [t for t in found["tried"][1:] if "main.c.o" in log_of(t)] == []
    assert project.state() == before


@pytest.mark.slow
def test_a_skipped_commit_before_the_first_bad_one_leaves_both_as_candidates(project):
    other = project.commit({"lib/CMakeLists.txt": "message(FATAL_ERROR another)\n"})
    last = project.commit({"lib/CMakeLists.txt": LIBRARY + "message(FATAL_ERROR this)\n"})
    found = project.bisect()
    assert (project.code, found["first_bad"], found["candidates"]) == (1, None, [other, last])


@pytest.mark.slow
def test_it_resumes_after_an_interrupt_and_after_a_failure_of_the_machine(project, monkeypatch):
    def run_cells(cells, settings):
        built.append(settings.out.name)
        if (trouble := troubles.pop(0) if troubles else None) == "interrupt":
            raise KeyboardInterrupt
        (result,) = real(cells, settings)
        if trouble:  # with the very error that is being looked for
            result = replace(result, findings=(finding(trouble, "gone"), *result.findings))
            write_results(settings.out, [result])
        return [result]

    real, built, troubles = trials.run_cells, [], [None, None, "interrupt", "ci.engine"]
    monkeypatch.setattr(trials, "run_cells", run_cells)
    culprit = project.commit({"lib/one.c": BROKEN})
    project.harmless(1)
    assert (project.bisect(), project.code) == (None, 130)
    found = project.bisect()
    assert (project.code, found["first_bad"], marks(found)[culprit]) == (3, None, "skipped")
    assert (project.bisect()["first_bad"], project.code) == (culprit, 0)
    assert built[2:] == [culprit[:12]] * 3


@pytest.mark.slow
def test_a_link_failure_is_traced_to_the_commit_that_added_its_target(project):
    project.harmless(1)
    lists = LIBRARY + "add_executable(second second/main.c)\n"
    unlinkable = "int absent(void);\nint main(void) { return absent(); }\n"
    culprit = project.commit({"lib/CMakeLists.txt": lists, "lib/second/main.c": unlinkable})
    project.harmless(1)
    found = project.bisect()
    assert (project.code, found["first_bad"]) == (0, culprit)
    assert [t for t in found["tried"][1:] if "plain.dir" in log_of(t)] == []


def test_both_ends_are_checked(project):
    project.harmless(1)
    assert "no failure" in project.bisect()["reason"]
    project.good = project.commit({"lib/one.c": BROKEN})
    project.harmless(1)
    found = project.bisect()
    assert (project.code, "this failure too" in found["reason"]) == (1, True)
    assert "none of the sources" in project.bisect("--compile=lib/eins.c")["reason"]


@pytest.mark.slow
def test_reports_offer_a_command_that_finds_a_pre_existing_failure(project):
    culprit = project.commit({"lib/one.c": BROKEN})
    project.branch("patch", {"README": "harmless"})
    assert project.plain.cell("--base=main")["verdict"] == "pre-existing"
    shown = project.capsys.readouterr().out
    command = "rocm-ci bisect " + shown.partition("rocm-ci bisect ")[2].partition("\n")[0]
    for name in ("summary.md", "report.html", "junit.xml"):
        assert command in (project.plain.out / name).read_text()
    assert main(shlex.split(command.replace("LAST_GOOD_REF", project.good))[1:]) == 0
    assert culprit[:12] in project.capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--good=nope"], "--good 'nope' is no branch, tag or commit"),
        (["--bad=--all"], "--bad '--all' is no branch, tag or commit"),
        (["--good=HEAD"], "are the same commit"),
        (["--good=HEAD", "--bad=HEAD~1"], "swapped"),
        (["--gpu-targets=gfx1100"], "--cell cmake/debian-13/gfx1100"),
        (["--bad=main", "--base=main"], "not both"),
        (["--ref=main"], "--bad in place of --ref"),
        (["--source=.", "--project=cmake"], "bisect needs a git checkout"),
    ],
)
def test_a_wrong_request_is_refused_before_any_build(project, flags, complaint):
    project.harmless(1)
    project.bisect(*flags)
    assert (project.code, complaint in project.err, "building" in project.err) == (2, True, False)


@pytest.mark.parametrize("seed", range(3))
def test_the_search_finds_the_first_bad_commit_among_merges_and_skips(tmp_path, seed):
    dice, repository = random.Random(seed), Repository.create(tmp_path / "repo", {})
    commits = [repository.git("rev-parse", "HEAD")]
    for number in range(24):
        parents = dict.fromkeys((commits[-1], dice.choice(commits))) if number % 3 else {}
        flags = [f"-p{parent}" for parent in parents or [dice.choice(commits)]]
        commits.append(repository.git("commit-tree", "HEAD^{tree}", "-m", str(number), *flags))
    good, bad = commits[0], commits[-1]
    between = repository.git("rev-list", f"{good}..{bad}").split()
    culprit, skipped = dice.choice(between), set(dice.sample(between, 3))

    def mark(commit):
        if commit in skipped:
            return "skipped"
        return "bad" if culprit in repository.git("rev-list", commit) else "good"

    candidates = search(history.Repository(repository.folder), good, bad, mark)
    assert culprit in candidates
    assert set(candidates[:-1]) <= skipped
