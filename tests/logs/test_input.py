"""Logs as they really come, through the command."""

import bz2
import gzip
import io
import lzma
import os
import pty
import random
import subprocess
import sys
import tarfile
import time
import zipfile

import pytest

from bench.measure import DOCTOR
from doctor.logs import analyse
from doctor.render import FORMATS
from envs.support.errors import UsageError
from envs.support.zstd import zstd
from tests.support.commands import ROOT, doctor, doctor_json
from tests.support.logs import CMAKE, NINJA, errors, progress


def zipped(data, **others):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in {**others, "job/build.txt": data}.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(data):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        member = tarfile.TarInfo("build.log")
        member.size = len(data)
        archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


PACKERS = {
    "plain": bytes,
    "gzip": gzip.compress,
    "xz": lzma.compress,
    "zstd": zstd.compress,
    "zstd in frames": lambda data: b"".join(
        (
            zstd.compress(data[:99], options={zstd.CompressionParameter.checksum_flag: True}),
            b"\x50\x2a\x4d\x18\2\0\0\0no",  # a frame to skip
            zstd.compress(data[99:] + b"\n" * 400_000),
        )
    ),
    "bzip2": bz2.compress,
    "zip": zipped,
    "tar.gz": tarred,
    "gzip in zip": lambda data: zipped(gzip.compress(data), picture=b"\x89PNG\r\n"),
}


@pytest.fixture
def save(tmp_path):
    def write(data, name="build.log"):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data if isinstance(data, bytes) else data.encode())
        return path

    return write


@pytest.mark.parametrize("pack", PACKERS.values(), ids=PACKERS)
def test_a_packed_log_is_told_by_its_content_in_a_file_or_a_pipe(save, pack):
    data = pack((progress(500) + NINJA).encode())
    [from_file] = analyse([save(data, "download")]).findings
    assert (from_file.id, from_file.evidence[0].line) == ("cxx.for-each-n", 504)
    piped = doctor_json("log", "-", stdin=data)
    assert (piped.code, piped.finding("cxx.for-each-n")["evidence"][0]["line"]) == (1, 504)


def test_a_healthy_or_empty_log_exits_0(save):
    ran = doctor_json("log", save(progress(9)), save("", "empty.log"))
    assert (ran.code, ran.json["findings"]) == (0, [])
    assert [log["lines"] for log in ran.json["facts"]["logs"]] == [9, 0]


def test_a_cause_in_one_log_outranks_a_symptom_in_another(save):
    report = analyse([save("Segmentation fault\n", "a.log"), save(CMAKE, "b.log")])
    assert [found.id for found in report.findings] == ["dependency.missing", "process.segfault"]


def test_a_build_folder_is_searched_for_its_logs(save, tmp_path):
    save(NINJA, "sub/stamp/lib-build-err.log")
    save(CMAKE, "notes.txt")
    save(b"\x7fELF\2\1", "tool.out")
    os.mkfifo(tmp_path / "pipe.log")
    [found] = analyse([tmp_path]).findings
    assert found.evidence[0].file == str(tmp_path / "sub/stamp/lib-build-err.log")


def test_a_redrawn_progress_line_is_one_line():
    redrawn = "".join(f"\r[{n}/9] Building CXX object a.o\x1b[K" for n in range(9))
    assert errors(f"start\n{redrawn}\rld: cannot find -lstdc++\n") == [("cxx.stdlib-missing", 2)]


def test_invalid_bytes_and_a_hole_of_nuls_do_no_harm():
    log = b"caf\xe9\n" + b"\0" * 999 + NINJA.encode().replace(b"'", b"\x92")
    assert errors(log) == [("cxx.for-each-n", 5)]


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (random.Random(1).randbytes(9000), "binary data"),
        (bytes(9000), "binary data"),
        (gzip.compress(b"\x7fELF" + bytes(99)), "binary data"),
        (gzip.compress(progress(9999).encode())[:-200], "cut short"),
        (zstd.compress(progress(9999).encode())[:-200], "cut short"),
        (zstd.compress(b"text\n") + zstd.compress(b"more\n")[:-1], "cut short"),
        (zipped(b"text")[:-30], "cut short"),
        (gzip.compress(gzip.compress(gzip.compress(gzip.compress(b"text")))), "levels deep"),
        (zipped(b"", **{str(n): b"" for n in range(2001)}), "more than 2000 files"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_log_is_refused(save, data, reason):
    with pytest.raises(UsageError, match=f"build.log.*{reason}"):
        analyse([save(data)])


def test_refusals_exit_2_with_one_line(save, tmp_path):
    bomb = save(zstd.compress(b"a" * (64 << 20)) * 160, "bomb.zst")
    (tmp_path / "empty").mkdir()
    reasons = {
        bomb: "decompression bomb",
        sys.executable: "binary data",
        tmp_path / "absent.log": "No such file",
        tmp_path / "empty": "no logs",
    }
    for path, reason in reasons.items():
        ran = doctor("log", path)
        assert (ran.code, ran.out, ran.err.count("\n")) == (2, "", 1)
        assert reason in ran.err


def test_memory_does_not_grow_with_one_long_line(tmp_path):
    with (path := tmp_path / "line.log").open("wb") as file:
        file.writelines([b"tensor.cpp.o " * 80_000] * 200)
        file.write(b"ld: final link failed: No space left on device")
    # A process of its own measures, since a child starts with its parent's peak.
    script = "import sys, bench.measure as m; print(m.cost(sys.argv[1:], exit_codes=[1]).peak_mb)"
    peak = subprocess.check_output([sys.executable, "-c", script, *DOCTOR, "log", path], cwd=ROOT)
    assert float(peak) < 100
    assert "No space left" in analyse([path]).findings[0].evidence[0].text


@pytest.mark.parametrize("format", FORMATS)
def test_no_control_code_or_secret_reaches_a_report(save, format):
    log = save(
        "fatal: unable to access 'https://me:hunter2pass@git.example/ck?token=abc123xyz': "
        "\x1b]0;title\x07\x1b[2J\x9b31m\x08 glpat-0123456789abcdefghij from-my-environment\n"
    )
    ran = doctor("log", log, "--format", format, env={"DEPLOY_TOKEN": "from-my-environment"})
    assert "git.example" in ran.out
    for hidden in ("hunter2", "abc123", "glpat-0", "from-my", "\x1b", "\\u001b", "\x9b", "\x08"):
        assert hidden not in ran.out


def test_a_long_read_shows_progress_on_a_terminal_and_then_erases_it():
    screen, terminal = pty.openpty()
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [*DOCTOR, "log"], stdin=pipe, stdout=pipe, stderr=terminal, cwd=ROOT
    ) as log:
        os.close(terminal)
        log.stdin.write(progress(20_000).encode())  # It returns only once the doctor is reading.
        time.sleep(1.2)
        report, _ = log.communicate((progress(20_000) + NINJA).encode())
    shown = os.read(screen, 4096).decode()
    os.close(screen)
    assert "Reading <stdin>: " in shown
    assert shown.endswith("\r\x1b[K")
    assert b"Reading" not in report
