import os
import resource
import struct
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from doctor.binary.contents import held_targets, read_contents
from envs.support.errors import UsageError
from tests.support.binaries import archive, bundle, compressed, elf
from tests.support.commands import doctor, environment

PLAIN = bundle("gfx90a:xnack-", "gfx11-generic")
SAMPLES = [elf(PLAIN), elf(compressed(PLAIN)), archive(elf(compressed(PLAIN, 3, 0)))]


def written(folder, data):
    (folder / "file").write_bytes(data)
    return folder / "file"


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("method", [0, 1])
def test_every_kind_of_compression(tmp_path, version, method):
    bundles = [compressed(bundle(target), version, method) for target in ("gfx908", "gfx942")]
    path = written(
        tmp_path, elf(b"".join(b.ljust(20 * 4096, b"\0") for b in [*bundles, bundle("gfx950")]))
    )
    assert held_targets(path) == {"gfx908", "gfx942", "gfx950"}


def test_code_that_looks_like_a_bundle_is_not_one(tmp_path):
    path = written(tmp_path, elf(bundle("gfx90a", code=bundle("gfx803"))))
    assert held_targets(path) == {"gfx90a"}


@pytest.mark.parametrize("data", [elf(b"", kind=8), archive(b"BC\xc0\xde")], ids=["split", "lto"])
def test_parts_that_cannot_be_read_are_not_called_empty(tmp_path, data):
    assert read_contents(written(tmp_path, data)).unread.total() == 1
    assert "No GPU code" not in doctor("inspect", tmp_path / "file").out


@pytest.mark.parametrize("sample", SAMPLES, ids=["plain", "compressed", "archive"])
def test_every_truncation_is_refused(tmp_path, sample):
    for length in set(range(len(sample) - 1)) - {len(archive())}:
        with pytest.raises(UsageError, match="file: cannot be read"):
            held_targets(written(tmp_path, sample[:length]))


@settings(max_examples=400)
@given(
    st.sampled_from(SAMPLES),
    st.lists(
        st.tuples(
            st.integers(0, 600), st.sampled_from([b"\xff" * 8, bytes(8)]) | st.binary(max_size=4)
        )
    ),
)
def test_any_damage_gives_targets_or_a_refusal(tmp_path_factory, sample, changes):
    data = bytearray(sample)
    for offset, replacement in changes:
        data[offset : offset + len(replacement)] = replacement
    try:
        assert len(held_targets(written(tmp_path_factory.getbasetemp(), data))) <= 3
    except UsageError as refusal:
        assert "cannot be read" in str(refusal)  # noqa: PT017


def inspect_under_caps(path):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (300 << 20, 300 << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    argv = [sys.executable, "-m", "doctor", "inspect", path]
    return subprocess.run(argv, env=environment(), preexec_fn=cap, capture_output=True, text=True)


HOSTILE = {
    "endless table": lambda: elf(PLAIN[:24] + struct.pack("<Q", 1 << 60)),
    "endless id": lambda: elf(PLAIN[:48] + struct.pack("<Q", (1 << 64) - 1)),
    "bomb": lambda: elf(compressed(bytes(400 << 20))),
    "overlap": lambda: elf(PLAIN * 1000, copies=60_000),
    "swarm": lambda: archive(b"") + archive(b"")[8:] * 250_001,
    "empty package": lambda: elf(b"\x10\xff\x10\xad\x01" + bytes(99), b".llvm.offloading"),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_files_are_refused_under_caps(tmp_path, name):
    done = inspect_under_caps(written(tmp_path, HOSTILE[name]()))
    assert done.returncode == 2
    assert done.stderr.count("\n") == 1
    assert "cannot be read" in done.stderr


def test_large_archive_is_read_in_little_memory(tmp_path):
    with (path := tmp_path / "large.a").open("wb") as file:
        file.write(archive() + f"{'hole/':<48}{2 << 30:<10}`\n".encode())
        file.seek(2 << 30, os.SEEK_CUR)
        file.write(archive(SAMPLES[1])[8:])
    assert "gfx11-generic" in inspect_under_caps(path).stdout


def test_what_is_no_file_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path, tmp_path / "pipe", tmp_path / "missing"):
        with pytest.raises(UsageError, match=path.name):
            held_targets(path)
