"""One source of each library and program is tried before the long part of a build."""

from pathlib import Path

from tests.support.cells import write
from tests.support.plain import FILES

SOURCE = "static int unused;\n"
CORE = {f"lib/part{number}.c": SOURCE for number in range(14)}
LIBRARIES = """
file(GLOB sources *.c)
foreach(source IN LISTS sources)
  get_filename_component(name ${source} NAME_WE)
  add_library(${name} ${source})
endforeach()
"""


def add_directories(plain, directories):
    lists = FILES["CMakeLists.txt"] + "".join(f"add_subdirectory({d})\n" for d in directories)
    write(plain.source, {"CMakeLists.txt": lists, **CORE})
    for directory, files in directories.items():
        write(plain.source / directory, {"CMakeLists.txt": LIBRARIES, **files})


def outputs(cell, pattern):
    return [path.name for path in Path(cell["build_dir"]).rglob(pattern)]


def test_a_program_that_cannot_compile_fails_before_the_library_is_built(plain):
    add_directories(plain, {"tool": {"tool.c": "#error too new\n"}})
    cell = plain.cell("--depth=full", "--fresh", "-j1", status="failed")
    assert len(outputs(cell, "*.c.o")) == 1


def test_smoke_tries_each_kind_of_library_and_one_of_many_alike(plain):
    examples = {f"example{number}.c": SOURCE * 9 for number in range(20)}
    add_directories(plain, {"examples": examples, "plugin": {"plugin.c": SOURCE * 9}})
    built = outputs(plain.cell("--fresh", status="passed"), "*.checked")
    assert "plugin.c.o.checked" in built
    assert sum(name.startswith("example") for name in built) == 1
