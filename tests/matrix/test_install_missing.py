"""`--install-missing`, with a small real package from Debian's archive."""

import pytest

from tests.support.cells import cmake_cache, write
from tests.support.plain import FILES

OPTIONAL = """
option(USE_FPLUS "" ON)
if(USE_FPLUS)
  find_package(FunctionalPlus REQUIRED)
endif()
"""


@pytest.mark.slow
def test_a_package_is_added_in_a_layer_and_not_turned_off(plain):
    write(plain.source, {"CMakeLists.txt": FILES["CMakeLists.txt"] + OPTIONAL})
    assert list(plain.cell(status="passed")["disabled"]) == ["FunctionalPlus"]

    cell = plain.cell("--install-missing", status="passed")
    assert (cell["added_packages"], cell["disabled"]) == (["libfplus-dev"], {})
    assert cmake_cache(cell)["USE_FPLUS"] == "ON"

    assert list(plain.cell(status="passed")["disabled"]) == ["FunctionalPlus"]


@pytest.mark.slow
def test_what_no_package_has_still_blocks_the_cell(plain):
    write(plain.source, {"CMakeLists.txt": FILES["CMakeLists.txt"] + "find_package(No REQUIRED)"})
    assert plain.cell("--install-missing", status="blocked")["added_packages"] == []
