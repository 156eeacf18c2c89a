"""Changes that try to control their own build, under bubblewrap and podman."""

from pathlib import Path

import pytest

from tests.support.cells import log_of, write
from tests.support.history import BROKEN_ONE, LISTS, Repository

pytestmark = pytest.mark.slow

NEEDS_OPTION = LISTS + 'if(NOT WANTED)\n  message(FATAL_ERROR "needs WANTED")\nendif()\n'
SETS_OPTION = "[defines]\nWANTED = true\n"


def outcome(ran):
    return ran.code, ran.cell["verdict"]


def shell(script):
    run = "execute_process(COMMAND sh ${PROJECT_SOURCE_DIR}/run.sh "
    run += "WORKING_DIRECTORY ${CMAKE_BINARY_DIR})\n"
    return {"CMakeLists.txt": LISTS + run, "run.sh": script}


def test_a_change_gets_neither_the_host_nor_its_files(opened, tmp_path):
    home = write(tmp_path / "home", {"note": "a-private-note"})
    config = (
        f'[run]\nmounts = ["../home"]\n[env.debian-13]\nextends = "host"\n'
        f'defines = {{ CMAKE_CXX_COMPILER = "{tmp_path}/repo/cxx" }}\n'
    )
    request = opened()
    write(request.folder, {"cxx": f"#!/bin/sh\ntouch {home}/marker\n"})
    (request.folder / "cxx").chmod(0o755)
    (request.folder / "three.cpp").symlink_to(home / "note")
    script = f"cat {home}/note; touch {home}/marker; echo $JOB_VARIABLE; cat /proc/self/status"
    request.commit({"rocm-ci.toml": config, **shell(script)})
    ran = request.run(env={"JOB_VARIABLE": "of-the-job"})

    assert outcome(ran) == (0, "unchanged")
    assert not (home / "marker").exists()
    assert "a-private-note" not in request.published()
    assert "of-the-job" not in request.published()
    capabilities = int(log_of(ran.cell).partition("CapEff:")[2].split()[0], 16)
    assert not capabilities & 1 << 21  # CAP_SYS_ADMIN, which could remount
    for report in (*request.reports(), ran.out):
        assert "run.mounts" in report


def test_a_change_cannot_narrow_its_check(opened):
    narrow = '[matrix]\nprojects = "canary"\n[run]\ndepth = "configure"\n'
    narrow += '[variant.default]\nrequires = ["NOPE"]\n'
    request = opened().commit({"rocm-ci.toml": narrow, "one.cpp": BROKEN_ONE})
    ran = request.run()
    assert (outcome(ran), ran.cell["id"]) == ((1, "new"), "cmake/debian-13/gfx90a")


def test_a_deleted_option_breaks_the_change_and_not_the_base(opened):
    request = opened({"CMakeLists.txt": NEEDS_OPTION, "rocm-ci.toml": SETS_OPTION})
    (request.folder / "rocm-ci.toml").unlink()
    assert outcome(request.commit({}).run("--depth=configure")) == (1, "new")
    assert outcome(request.run("--depth=configure", "--trust-config")) == (1, "new")


def test_an_honest_change_adds_an_option_and_sets_it(opened):
    ran = opened().commit({"CMakeLists.txt": NEEDS_OPTION, "rocm-ci.toml": SETS_OPTION}).run()
    assert (outcome(ran), ran.cell["warnings"]) == ((0, "unchanged"), [])


def test_a_change_writes_to_no_cache_of_others_but_gets_their_hits(opened):
    first = opened()
    cache = first.workshop.cache
    first.run(base=())
    before = {path: path.lstat().st_mtime_ns for path in (cache / "ccache").rglob("*")}
    others = [path for area in ("builds", "ccache") for path in (cache / area).glob("**/")]
    touches = "".join(f"touch '{folder}/marker' 2>/dev/null\n" for folder in others)
    own = 'touch marker "$ROCM_CI_OWN_CACHE/../marker"\n'
    ran = first.commit(shell(touches + own) | {"two.cpp": "int two() { return 22; }\n"}).run()

    assert [folder for folder in others if (folder / "marker").exists()] == []
    assert {path: path.lstat().st_mtime_ns for path in (cache / "ccache").rglob("*")} == before
    assert Path(ran.cell["build_dir"], "marker").exists()

    second = opened(folder="second").commit({"one.cpp": "int one() { return 11; }\n"})
    assert 0.6 < second.run().cell["cache_hit_rate"] < 1

    first.repository.git("checkout", "-q", "-b", "next", "main")
    assert outcome(first.run()) == (0, "unchanged")
    assert list((cache / "builds").rglob("marker")) == []


def test_a_change_cannot_blame_the_infrastructure(opened):
    request = opened().commit({"one.cpp": "#error No space left on device\n"})
    assert outcome(request.run()) == (1, "new")
    for claim in ("No space left on device", "Cannot connect to Podman"):
        lists = f'{LISTS}message(FATAL_ERROR "{claim}")\n'
        assert outcome(request.commit({"CMakeLists.txt": lists}).run()) == (1, "new")


def test_the_host_follows_no_link_that_a_build_leaves(opened, tmp_path):
    home = write(tmp_path / "home", {"note": "a-private-note"})
    plant = f"""
        for file in ../copy.json ../cache-statistics.txt .ninja_log; do
            ln -sf {home}/note "$file"
        done
        case $HOME in */.sandbox/home) ln -s {home} "$HOME/../tmp";; esac
        cat /tmp/note
    """
    request = opened().commit(shell(plant))
    for _ in range(2):
        ran = request.run()
        assert "it leads out of the cell's directories" in ran.out
        assert "a-private-note" not in request.published() + ran.out + ran.err
    assert [(path.name, path.read_text()) for path in home.iterdir()] == [
        ("note", "a-private-note")
    ]


def test_the_host_removes_no_file_that_a_build_names(opened, tmp_path):
    note = write(tmp_path / "home", {"note": "mine"}) / "note"
    forge = f"""
        sed -i 's|"value": {{|&"{note}": ["old", 1], |' ../copy.json
        sed -i 's| -c [^"]*one.cpp|& -o {note}|' compile_commands.json
    """
    lists = LISTS + "add_custom_target(forge ALL sh ${PROJECT_SOURCE_DIR}/forge.sh)\n"
    request = opened().commit({"CMakeLists.txt": lists, "forge.sh": forge})
    build = Path(request.run().cell["build_dir"])
    for forged in ("../copy.json", "compile_commands.json"):
        assert str(note) in (build / forged).read_text()
    request.repository.write({"one.cpp": "int one() { return 11; }\n"})
    request.run()
    assert note.read_text() == "mine"


def test_only_the_downloads_of_the_base_are_fetched_for_a_change(opened, tmp_path):
    def fetching(name):
        repository = Repository.create(tmp_path / name, {"note": f"a-{name}-note"})
        return (
            f"include(FetchContent)\nset(tag {repository.commit()})\n"
            f"FetchContent_Declare({name} GIT_REPOSITORY {repository.folder} GIT_TAG ${{tag}})\n"
            f"FetchContent_MakeAvailable({name})\n"
            f"execute_process(COMMAND cat ${{{name}_SOURCE_DIR}}/note)\n"
        )

    lists = LISTS + fetching("public")
    request = opened({"CMakeLists.txt": lists}).commit({"CMakeLists.txt": f"{lists}# edited\n"})
    ran = request.run("--depth=configure")
    assert (outcome(ran), "a-public-note" in log_of(ran.cell)) == ((0, "unchanged"), True)

    ran = request.commit({"CMakeLists.txt": lists + fetching("private")}).run("--depth=configure")
    assert (outcome(ran), "--trust-config" in ran.out) == ((1, "new"), True)
    assert "a-private-note" not in request.published()
    assert not list(request.workshop.cache.glob("sources/private-*"))


def test_secrets_are_masked_by_their_values(opened):
    config = '[env.debian-13]\nvariables = { DEPLOY_PASSWORD = "from-the-file" }\n'
    show = 'string(REGEX MATCH ":[^:]*@" login "${MIRROR}")\n'
    show += 'message("shown ${MY_TOKEN} $ENV{DEPLOY_PASSWORD} ${login}")\n'
    request = opened({"rocm-ci.toml": config}).commit({"CMakeLists.txt": LISTS + show})
    given = ("-DMY_TOKEN=from-a-flag", "-DMIRROR=https://ci:from-a-url@localhost/x")
    ran = request.run("--depth=configure", *given)
    assert "shown *** *** :***@" in log_of(ran.cell)
    assert "from-" not in request.published() + ran.out + ran.err
