"""What only bubblewrap and mmdebstrap do."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from envs.build.mmdebstrap import KEYRING
from envs.catalog.packages import NEEDS
from envs.runners import host_programs
from envs.runners.base import Mount
from envs.runners.bubblewrap import RootfsRunner
from envs.support.errors import InfrastructureError, UsageError
from tests.support.commands import environment
from tests.support.engines import short_folder, tiny_root
from tests.support.layers import Layer, base_root


@pytest.fixture
def root(tmp_path):
    return tiny_root(tmp_path / "root")


def listing(folder):
    return sorted(folder.rglob("*"))


@pytest.mark.parametrize("writable", [False, True])
def test_any_folder_can_be_mounted_and_the_root_stays_as_it_was(root, writable):
    (root / "var/tmp/kept").write_text("kept")
    before, project = listing(root), Path(__file__).parent
    with short_folder() as deep:
        mounts = [Mount(project), Mount(deep, writable=True)]
        with RootfsRunner(root, mounts=mounts, writable=writable, network=True) as runner:
            assert runner.run(["cat", __file__]).stdout == Path(__file__).read_text()
            assert runner.run(["cat", "/var/tmp/kept"]).stdout == "kept"
            assert runner.run(["touch", deep / "made"]).ok
            for place in ("/new", "/var/tmp/new", "/etc/new"):
                assert runner.shell('touch "$1" && rm "$1"', place).ok == writable
    assert listing(root) == before


def test_tmp_is_private_and_writable(root):
    with RootfsRunner(root) as first, RootfsRunner(root) as second:
        assert first.run(["touch", "/tmp/mine"]).ok
        assert first.exists("/tmp/mine")
        assert not second.run(["cat", "/tmp/mine"]).ok


def test_a_missing_or_unwritable_tmp_shows_and_can_be_mended(root):
    (root / "tmp").chmod(0o555)
    with RootfsRunner(root) as runner:
        assert not runner.run(["touch", "/tmp/x"]).ok
    (root / "tmp").rmdir()
    with RootfsRunner(root) as runner:
        assert not runner.exists("/tmp")
        assert not runner.run(["ls", "/tmp"]).ok
    with RootfsRunner(root, writable=True) as runner:
        assert runner.run(["mkdir", "-m", "1777", "/tmp"]).ok
    with RootfsRunner(root) as runner:
        assert runner.run(["touch", "/tmp/x"]).ok


def test_what_is_no_root_filesystem_or_would_hide_one_is_refused(root, tmp_path):
    with pytest.raises(UsageError, match="has no /bin/sh"):
        RootfsRunner(tmp_path)
    with pytest.raises(UsageError, match="/usr cannot be mounted"):
        RootfsRunner(root, mounts=[Mount(Path("/usr"))])


def test_a_missing_host_program_is_shown_its_command_when_nobody_can_be_asked(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    with pytest.raises(InfrastructureError, match=r"Install it with:\n  sudo .* bubblewrap$"):
        host_programs.require_program("absent-bwrap", "bubblewrap")


def test_a_layer_takes_packages_in_and_out_and_the_base_is_untouched(tmp_path):
    base, header = base_root(), "usr/include/sqlite3.h"
    status = (base / "var/lib/dpkg/status").read_bytes()
    with Layer(base, tmp_path) as layer:
        layer.sh("dpkg --remove libsqlite3-dev")
        assert not (layer.root / header).exists()
        assert (base / "var/lib/dpkg/status").read_bytes() == status
        layer.sh("apt-get update; apt-get install -y libsqlite3-dev")
        assert (layer.root / header).stat().st_ino != (base / header).stat().st_ino


@pytest.mark.slow
def test_a_host_with_old_keys_reaches_a_newer_suite(tmp_path):
    old = KEYRING.with_name("debian-archive-bookworm-stable.gpg")
    if os.geteuid() or not old.exists():
        pytest.skip("needs root, and the key of Debian 12")
    config = f'[env.bare]\nextends = "debian-13"\nwithout = {json.dumps(sorted(NEEDS))}'
    (tmp_path / "rocm-ci.toml").write_text(config)
    age = f'mount --bind {old} {KEYRING}; mount -t tmpfs none /etc/apt/trusted.gpg.d; exec "$@"'
    build = [sys.executable, "-m", "ci", "env", "build", "bare", "--engine=bubblewrap"]
    done = subprocess.run(
        ["unshare", "--mount", "sh", "-ec", age, "sh", *build],
        env=environment({"ROCM_CI_CACHE": tmp_path / "cache"}),
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-2000:]
    assert "keys are too old" in done.stderr
    assert "trixie" in Path(done.stdout.split()[-1], "usr/lib/os-release").read_text()
