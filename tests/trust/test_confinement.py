import os
import shutil

import pytest

from ci.cell.sandbox.confinement import PlantedLink, guarding, refuse_way_out
from envs.catalog.definition import environments
from envs.support.errors import UsageError
from tests.support.cells import write

OPERATIONS = {
    "read": lambda own: (own / "file").read_text(),
    "write": lambda own: (own / "file").write_text("x"),
    "create": lambda own: (own / "folder/new").touch(),
    "remove": lambda own: (own / "folder/key").unlink(),
    "erase": lambda own: shutil.rmtree(own / "folder/inner"),
    "copy": lambda own: shutil.copy(own / "file", own / "copy"),
    "move": lambda own: (own / "folder/key").rename(own / "moved"),
    "list": lambda own: os.listdir(own / "folder"),
    "climb": lambda own: (own / "../home/key").read_text(),
    "write to the source": lambda own: (own / "source/code").write_text("x"),
    "mount": lambda own: refuse_way_out(own / "folder"),
    "block": lambda own: (own / "pipe").read_text(),
}


@pytest.fixture
def own(tmp_path):
    write(tmp_path, {"home/key": "k", "home/inner/a": "", "source/code": "c", "own/log": "l"})
    for name, target in {"file": "home/key", "folder": "home", "source": "source"}.items():
        (tmp_path / "own" / name).symlink_to(tmp_path / target)
    os.mkfifo(tmp_path / "own/pipe")
    return tmp_path / "own"


@pytest.mark.parametrize("operation", OPERATIONS)
def test_no_operation_follows_a_link_out(own, operation):
    with guarding([own], [own.with_name("source")]), pytest.raises(PlantedLink):
        OPERATIONS[operation](own)
    assert sorted(os.listdir(own / "folder")) == ["inner", "key"]
    assert (own / "file").read_text() + (own / "source/code").read_text() == "kc"


def test_ordinary_work_goes_on(own):
    with guarding([own], [own.with_name("source")]):
        assert (own / "log").read_text() + (own / "source/code").read_text() == "lc"
        (own / "file").unlink()
        (own / "file").write_text("ours")
    assert (own.with_name("home") / "key").read_text() == "k"


@pytest.mark.parametrize("name", ["-oAPT::Get::Simulate=1", "./own.deb", "two names"])
def test_only_names_of_packages_go_into_a_layer(name):
    with pytest.raises(UsageError, match="not the name of a package"):
        environments()["debian-13"].with_packages("apt", ["libc6:amd64", name])
