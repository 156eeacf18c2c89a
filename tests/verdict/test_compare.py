import pytest

from ci.results import read_results
from ci.verdict.comparison import judged
from ci.verdict.outcome import exit_code
from tests.support.commands import rocm_ci
from tests.support.results import cell, compile_error, download_error, error, load, save

UNO, DOS = "use of undeclared identifier 'uno'", "use of undeclared identifier 'dos'"
NO_BOOST = error("boost.missing", "no Boost", subject="filesystem")


def before(*findings, **fields):
    return cell("failed", *findings, source="/cache/base", build_dir="/cache/b/1", **fields)


def after(*findings, **fields):
    return cell("failed", *findings, source="/work space/pr", build_dir="/cache/b/2", **fields)


def old(file="src/a.cpp", line=3, message=UNO):
    return compile_error(f"/cache/base/{file}", line, message)


def now(file="src/a.cpp", line=3, message=UNO):
    return compile_error(f"/work space/pr/{file}", line, message)


def cmake_error(line, message):
    header = f"CMake Error at CMakeLists.txt:{line} (message):"
    return error("unknown", "failed", header, message, blame="unknown", place="CMakeLists.txt")


def no_instruction(folder, *files):
    quoted = (f"{folder}/{file}:7:11: error: needs target feature mai-insts" for file in files)
    return error("targets.unsupported", "this GPU lacks an instruction", *quoted, place=files[0])


def folded(first, *others):
    """`log` makes one finding of all uses of an undeclared name."""
    return {**first, "evidence": [item for each in (first, *others) for item in each["evidence"]]}


def with_tests(**statuses):
    tests = [{"name": name, "status": status} for name, status in statuses.items()]
    return cell("failed" if "failed" in statuses.values() else "passed", stage="test", tests=tests)


def cut_short(finding):
    finding["evidence"][0]["text"] = finding["evidence"][0]["text"][:400] + "..."
    return finding


@pytest.fixture
def judge(tmp_path):
    def both(base, head):
        folders = save(tmp_path / "base", base), save(tmp_path / "head", head)
        (base_result,), (head_result,) = map(read_results, folders)
        return judged(head_result, base_result)

    return both


LONG = "no match for " + "tuple<int, float> " * 40
CASES = {
    "broken by the patch": (cell(), after(now()), "new"),
    "broken before": (before(old()), after(now()), "pre-existing"),
    "moved by ten lines": (before(old()), after(now(line=13)), "pre-existing"),
    "another message": (before(old()), after(now(message=DOS)), "new"),
    "another file": (before(old()), after(now("src/b.cpp")), "new"),
    "a namesake in another folder": (before(old()), after(now("test/a.cpp")), "new"),
    "one more error": (before(old()), after(now(), now(line=9, message=DOS)), "new"),
    "the old error once more": (before(old()), after(now(), now(line=9)), "new"),
    "the old name in one more source": (
        before(old()),
        after(folded(now(), now("src/b.cpp"))),
        "new",
    ),
    "two uses in another order": (
        before(folded(old(), old("src/b.cpp"))),
        after(folded(now("src/b.cpp"), now())),
        "pre-existing",
    ),
    "one error fewer": (before(old(), old(message=DOS)), after(now()), "pre-existing"),
    "another number": (before(old(message="4 != 5")), after(now(message="4 != 6")), "new"),
    "spelt by ccache": (
        before(compile_error("../../base/src/a.cpp", 3, UNO)),
        after(now()),
        "pre-existing",
    ),
    "a place cut at a space": (
        before(old()),
        after(now() | {"place": "space/pr/src/a.cpp"}),
        "pre-existing",
    ),
    "a place cut at a length": (
        before(old() | {"place": "/cache/base/src/a."}),
        after(now() | {"place": "/work space/pr/src"}),
        "pre-existing",
    ),
    "another locale": (
        before(old(message="\u2018uno\u2019 was not declared")),
        after(now(message="'uno' was not declared")),
        "pre-existing",
    ),
    "a path in the message": (
        before(old(message="(lambda at /cache/base/src/a.cpp:3:9) is no function")),
        after(now(message="(lambda at /work space/pr/src/a.cpp:13:9) is no function")),
        "pre-existing",
    ),
    "a long line, cut elsewhere": (
        before(cut_short(old(message=LONG))),
        after(cut_short(now(message=LONG))),
        "pre-existing",
    ),
    "results that name no source": (cell("failed", old()), cell("failed", now()), "pre-existing"),
    "CMake's message, moved": (
        before(cmake_error(4, "no target"), stage="configure"),
        after(cmake_error(14, "no target"), stage="configure"),
        "pre-existing",
    ),
    "another message of CMake's": (
        before(cmake_error(4, "no target"), stage="configure"),
        after(cmake_error(4, "no compiler"), stage="configure"),
        "new",
    ),
    "another missing package": (
        cell("blocked", NO_BOOST, stage="doctor"),
        cell("blocked", NO_BOOST | {"subject": "system"}, stage="doctor"),
        "new",
    ),
    "the same sources meet a fault in another order": (
        before(no_instruction("/cache/base", "a.cpp", "b.cpp")),
        after(no_instruction("/work space/pr", "b.cpp", "a.cpp")),
        "pre-existing",
    ),
    "one more source meets a fault": (
        before(no_instruction("/cache/base", "a.cpp")),
        after(no_instruction("/work space/pr", "a.cpp", "b.cpp")),
        "new",
    ),
    "more sources meet a fault than are quoted": (
        before(no_instruction("/cache/base", *(f"{name}.cpp" for name in "abcde"))),
        after(no_instruction("/work space/pr", *(f"{name}.cpp" for name in "cdefg"))),
        "pre-existing",
    ),
    "stopped sooner than the base": (before(old()), after(NO_BOOST, stage="configure"), "new"),
    "the base stopped sooner": (before(NO_BOOST, stage="configure"), after(now()), "unknown"),
    "the base only configured": (
        cell(stage="configure", depth="configure"),
        after(now()),
        "unknown",
    ),
    "the base built a sample": (cell(depth="smoke"), after(now(), depth="full"), "unknown"),
    "the base lost its network": (before(download_error()), after(now()), "unknown"),
    "the base was interrupted": (cell("interrupted"), after(now()), "unknown"),
    "both lost their network": (before(download_error()), after(download_error()), "unknown"),
    "neither says why": (before(), after(), "unknown"),
    "a flood of errors": (
        before(*(old(line=n) for n in range(25))),
        after(*(now(line=n) for n in range(25))),
        "unknown",
    ),
    "fixed": (before(old()), cell(), "fixed"),
    "not built, so not fixed": (
        before(old()),
        cell(stage="configure", depth="configure"),
        "unchanged",
    ),
    "the base's network is no cure": (before(download_error()), cell(), "unchanged"),
    "green all along": (cell(), cell(), "unchanged"),
}


@pytest.mark.parametrize(("base", "head", "verdict"), CASES.values(), ids=CASES)
def test_verdict(judge, base, head, verdict):
    result = judge(base, head)
    assert result.verdict == verdict, result
    assert (exit_code([result], "new") == 0) == (verdict not in ("new", "unknown"))


def test_each_test_has_its_own_verdict(judge):
    base = with_tests(old="failed", cured="failed", broken="passed", unseen="skipped")
    head = with_tests(old="failed", cured="passed", broken="failed", unseen="failed", add="failed")
    result = judge(base, head)
    assert result.verdict == "new"
    assert {item.what: item.verdict for item in result.judgements} == {
        "test old": "pre-existing",
        "test cured": "fixed",
        "test broken": "new",
        "test unseen": "unknown",
        "test add": "new",
    }


def test_a_failed_test_is_unknown_where_the_base_ran_none(judge):
    assert judge(before(old()), with_tests(gemm="failed")).verdict == "unknown"


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"stage": "configure"}, "The change is untested: nothing was compiled."),
        ({"uncompiled_changes": ["src/b.cpp"]}, "untested: the build did not compile b.cpp."),
        ({}, "The change may be untested"),
        ({"uncompiled_changes": []}, None),
    ],
)
def test_an_old_failure_says_whether_it_kept_the_change_from_being_compiled(judge, fields, words):
    result = judge(before(old(), **fields), after(now(), **fields))
    assert result.verdict == "pre-existing"
    assert words in result.verdict_reason if words else "untested" not in result.verdict_reason


def test_the_command_lets_old_failures_through_and_no_others(tmp_path):
    base = save(tmp_path / "base", before(old()), cell(target="gfx942"))
    same = save(tmp_path / "same", after(now(line=13)))
    worse = save(tmp_path / "worse", after(now()), after(now(), target="gfx942"))

    ran = rocm_ci("compare", base / "results.json", same / "results.json")
    assert (ran.code, ran.out.split()[0]) == (0, "pre-existing")
    assert "cmake/debian-13/gfx942 is only in" in ran.err
    assert rocm_ci("compare", base, same, "--fail-on", "any").code == 1

    ran = rocm_ci("compare", base, worse, "--format", "json", "--out", tmp_path / "out")
    assert ran.code == 1
    assert [item["verdict"] for item in ran.json["cells"]] == ["pre-existing", "new"]
    assert load(tmp_path / "out") == ran.json["cells"]


def test_a_cell_that_the_base_lacks_is_not_let_through(tmp_path):
    base, head = save(tmp_path / "a", cell(target="gfx942")), save(tmp_path / "b", after(now()))
    ran = rocm_ci("compare", base, head, "--format", "json")
    assert (ran.code, ran.json["cells"][0]["verdict"]) == (1, "unknown")
