"""A used build folder gives the result of a new one."""

import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.cells import commit_all, log_of, write
from tests.support.plain import FILES, LIBRARY, backdate

LISTS = "lib/CMakeLists.txt"
BROKEN = "#error broken\n"
READS_A_HEADER = """
file(READ second/value.inl text)
if(text MATCHES "2")
  message(FATAL_ERROR "not two")
endif()
"""
UNDECLARED_INPUT = """
add_custom_command(OUTPUT made.c COMMAND cp ${CMAKE_CURRENT_SOURCE_DIR}/table.txt made.c)
target_sources(plain PRIVATE made.c)
"""
OPTIONAL = '#if __has_include("extra.h")\n#error found\n#endif\n'

# Each has the files of the passing build, and those that then break it.
BREAKS = {
    "an option's default": ({}, {LISTS: LIBRARY.replace("OFF", "ON ")}),
    "a renamed output": ({}, {LISTS: LIBRARY.replace("config.h)", "konfig.h)")}),
    "a file under a glob": ({}, {"lib/new.c": BROKEN}),
    "the same size and time": ({}, {"lib/second/value.inl": "#define ONE x\n"}),
    "a header that hides another": ({}, {"lib/first/one.h": BROKEN}),
    "one that hides a system header": (
        {"lib/io.c": "#include <stdio.h>\n"},
        {"lib/first/features.h": BROKEN},
    ),
    "a header that is only looked for": ({"lib/two.c": OPTIONAL}, {"lib/extra.h": ""}),
    "a header that CMake reads": (
        {LISTS: LIBRARY + READS_A_HEADER},
        {"lib/second/value.inl": "#define ONE 2\n"},
    ),
    "a generator's undeclared input": (
        {LISTS: LIBRARY + UNDECLARED_INPUT, "lib/table.txt": "int made;\n"},
        {"lib/table.txt": BROKEN},
    ),
}


@pytest.mark.parametrize("name", BREAKS)
def test_a_break_shows_in_a_warm_folder(plain, name):
    before, after = BREAKS[name]
    write(plain.source, before)
    plain.cell(status="passed")
    backdate(plain.source, after)
    plain.cell(status="failed")


def test_an_older_header_in_a_mount(plain):
    plain.cell(status="passed")
    backdate(plain.prefix, {"include/vendor.h": "}"})
    plain.cell(status="failed")


def test_a_link_that_is_pointed_elsewhere(plain):
    write(plain.source, {"good/one.h": "#define ONE 1\n", "bad/one.h": BROKEN})
    (plain.source / "lib/first").symlink_to("../good")
    plain.cell(status="passed")
    (plain.source / "lib/first").unlink()
    (plain.source / "lib/first").symlink_to("../bad")
    plain.cell(status="failed")


def test_a_variants_variables_reach_past_the_compiler_cache(warm):
    write(warm.source, {"host/one.cpp": "#ifdef BAD\n#error bad\n#endif\n"})
    variant = '[variant.bad]\nvariables = { CCC_OVERRIDE_OPTIONS = "+-DBAD" }\n'
    write(warm.folder, {"rocm-ci.toml": variant})
    warm.one(*warm.flags)
    warm.one(*warm.flags, "--variant=bad", status="failed")


def test_a_header_that_only_device_code_includes(warm):
    device_only = '#ifdef __HIP_DEVICE_COMPILE__\n#include "device.h"\n#endif\n'
    kernel = "__attribute__((device, used)) int answer = 42;\n"
    files = {"kernel.cpp": device_only + kernel, "device.h": ""}
    write(warm.source, {**files, "more.cmake": "add_compile_options(-nogpuinc)"})
    warm.one(*warm.flags)
    write(warm.source, {"device.h": BROKEN})
    warm.one(*warm.flags, status="failed")


def test_only_what_an_edit_reaches_is_done_again(plain):
    write(plain.source, {"notes.txt": ""})
    plain.cell(status="passed")
    write(plain.source, {"lib/second/value.inl": "#define ONE 11\n", "notes.txt": "unread"})
    log = log_of(plain.cell(status="passed"))
    assert ("Configuring" in log, "one.c.o" in log, "main.c.o" in log) == (False, True, False)

    write(plain.source, {LISTS: LIBRARY + "# a comment\n"})
    log = log_of(plain.cell(status="passed"))
    assert ("Configuring" in log, "Building" in log) == (True, False)


def test_a_build_may_write_into_its_source_and_knows_its_commit(plain):
    script = """
        execute_process(COMMAND sh -c "echo 'int once = 1;' >> one.c; touch made.h"
                        WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
        execute_process(COMMAND git rev-parse HEAD OUTPUT_FILE ${CMAKE_BINARY_DIR}/commit
                        WORKING_DIRECTORY ${CMAKE_BINARY_DIR})
    """
    files = {**FILES, LISTS: LIBRARY + script, "lib/two.c": '#include "made.h"\n'}
    plain.reset(files, config="writes-source = true\n")
    for number in range(2):
        commit = commit_all(write(plain.source, {"number": str(number)}))
        cell = plain.cell(status="passed")
        assert Path(cell["build_dir"], "commit").read_text().strip() == commit
    assert not (plain.source / "lib/made.h").exists()


# For each file, texts to choose from. None removes it. The first of each is healthy.
CHOICES = {
    LISTS: [
        LIBRARY,
        LIBRARY + READS_A_HEADER,
        LIBRARY + UNDECLARED_INPUT,
        LIBRARY.replace("OFF", "ON "),
        LIBRARY.replace("config.h)", "konfig.h)"),
        LIBRARY.replace("first second", "second first"),
        LIBRARY + "target_compile_definitions(plain PRIVATE main=other)\n",
    ],
    "lib/config.h.in": [FILES["lib/config.h.in"], "\n", BROKEN, None],
    "lib/one.c": [FILES["lib/one.c"], FILES["lib/one.c"].replace("one(", "uno("), BROKEN, None],
    "lib/two.c": [None, "int two;\n", OPTIONAL, BROKEN, '#include "one.h"\nint two = ONE;\n'],
    "lib/extra.h": [None, ""],
    "lib/table.txt": ["int made;\n", "int made}\n", None],
    "lib/first/one.h": [None, "#define ONE 1\n", BROKEN],
    "lib/first/vendor.h": [None, "\n", BROKEN],
    "lib/second/one.h": [FILES["lib/second/one.h"], "#define ONE 1\n", BROKEN, None],
    "lib/second/value.inl": ["#define ONE 1\n", "#define ONE 2\n", "#define ONE x\n", None],
    "../prefix/include/vendor.h": ["\n", "}", "#define VENDOR\n", None],
}


def edit(source, chance, touched):
    """Make a random edit. Most edits of a broken project undo an earlier one."""
    if touched and chance.random() < 0.35 * len(touched):
        name = touched.pop(chance.randrange(len(touched)))
        text = CHOICES[name][0]
    else:
        name = chance.choice(list(CHOICES))
        text = chance.choice(CHOICES[name][1:])
        touched.append(name)
    if text is None and (source / name).exists() and chance.random() < 0.5:
        (source / name).rename(source / f"{name}.renamed")
    elif text is None:
        (source / name).unlink(missing_ok=True)
    else:
        chance.choice([write, backdate])(source, {name: text})
    return name, text


def builds_from_nothing(plain):
    build = plain.folder / "reference"
    shutil.rmtree(build, ignore_errors=True)
    configure = ["cmake", "-GNinja", "-S", plain.source, "-B", build, f"-DVENDOR={plain.prefix}"]
    steps = (configure, ["cmake", "--build", build])
    return all(subprocess.run(step, capture_output=True).returncode == 0 for step in steps)


@pytest.mark.parametrize("count", [12, pytest.param(300, marks=pytest.mark.slow)])
def test_random_edits_get_the_verdict_of_a_fresh_build(plain, count):
    chance = random.Random(int(os.environ.get("SEED", count)))
    write(plain.source, {"lib/table.txt": CHOICES["lib/table.txt"][0]})
    plain.cell(status="passed")
    touched, history, outcomes = [], [], []
    for _ in range(count):
        history.append(edit(plain.source, chance, touched))
        outcomes.append(builds_from_nothing(plain))
        assert (plain.cell()["status"] == "passed") == outcomes[-1], history
    print(f"{sum(outcomes)} of {count} built")
    assert count / 6 <= sum(outcomes) <= count * 5 / 6
