import json
import os
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from doctor.gpu.rocminfo import parse_rocminfo
from envs.support.errors import UsageError
from tests.support.commands import doctor, doctor_json
from tests.support.layers import base_root
from tests.support.machines import NODES, Machine, report_on, rocminfo_text, serial


def everything_in(folder):
    return "".join(
        f"{p.relative_to(folder)}{p.read_text()}" for p in folder.rglob("*") if p.is_file()
    )


def answers(*args, **how):
    report = doctor_json(*args, "--only", "gpu,xnack", "--require-gpu", **how).json
    return report["findings"], report["facts"]


def test_capture_of_this_machine_gives_its_answers(tmp_path):
    assert doctor("capture", tmp_path / "here").code == 0
    assert answers("--sysroot", tmp_path / "here") == answers()


def test_capture_of_a_root_filesystem(tmp_path):
    assert doctor("capture", tmp_path, "--rootfs", base_root()).code == 0
    assert report_on(tmp_path).facts["distro"] == {"id": "debian", "version": "13"}


@pytest.mark.parametrize(
    "machine",
    [
        lambda f: Machine(f, "gfx942", "gfx1030").deny(f"{NODES}/2/properties"),
        lambda f: Machine(f, "gfx942", heap_type=2).deny("dev/kfd").write(".dockerenv"),
        lambda f: Machine(f, "gfx942").write("boot/config-6.8.0-45-generic", "CONFIG_X86=y"),
        lambda f: Machine(f).add_card().write("etc/modprobe.d/amdgpu.conf", "blacklist amdgpu"),
    ],
)
def test_faults_and_variables_survive_a_capture(tmp_path, machine):
    source, asked = machine(tmp_path / "source").root, {"HSA_XNACK": "1"}
    doctor("capture", tmp_path / "copy", "--sysroot", source, env=asked)
    assert answers("--sysroot", tmp_path / "copy") == answers("--sysroot", source, env=asked)


def test_variables_set_now_win(tmp_path, monkeypatch):
    Machine(tmp_path, "gfx942").write("capture.json", '{"capture":1,"variables":{"HSA_XNACK":"1"}}')
    assert report_on(tmp_path).facts["xnack"]["mode"] == "on"
    monkeypatch.setenv("HSA_XNACK", "0")
    assert report_on(tmp_path).facts["xnack"]["mode"] == "off"


def test_capture_names_nobody_and_still_means_the_same(tmp_path):
    machine = Machine(tmp_path / "source", "gfx942", "gfx942", hive_id=987654321)
    machine.write("proc/cmdline", "root=UUID=disk-id ip=::::node77 amdgpu.noretry=0")
    machine.write("proc/mounts", "filer9:/export/zelda /data nfs rw,addr=10.1.2.3 0 0")
    machine.write("rocminfo.txt", rocminfo_text("gfx942", "gfx942", preamble="zelda is a member"))
    variables = {
        "USER": "zelda",
        "HOSTNAME": "node77.example.org",
        "MIOPEN_USER_DB_PATH": "/data/zelda/node77",
        "MIOPEN_API_TOKEN": "hunter2hunter2",
        "MIOPEN_SERVER": "https://bob:swordfish@db/",
        "UNRELATED": "private-note",
        "ROCR_VISIBLE_DEVICES": f"GPU-{serial(2):016x}"[:16],
    }
    doctor("capture", tmp_path / "copy", "--sysroot", machine.root, env=variables)
    saved = everything_in(tmp_path / "copy")
    private = "zelda node77 filer9 10.1.2.3 disk-id hunter2 swordfish private-note 987654321 a1b2c3"
    assert [word for word in (*private.split(), str(serial(1))) if word in saved] == []
    report = report_on(tmp_path / "copy")
    assert [gpu["usable"] for gpu in report.facts["gpus"]] == [False, True]
    assert [found.id for found in report.findings] == ["cache.locked"]


def test_capture_overwrites_nothing(tmp_path):
    (tmp_path / "mine").write_text("kept")
    ran = doctor("capture", tmp_path)
    assert (ran.code, everything_in(tmp_path)) == (2, "minekept")


@pytest.mark.parametrize(
    ("path", "text", "complaint"),
    [
        ("capture.json", '{"capture": 1, "vari', "not valid JSON"),
        ("capture.json", '{"capture": 2}', "Upgrade"),
        ("capture.json", '{"capture": 1, "variables": {"HSA_XNACK": []}}', "must be text"),
        (f"{NODES}/1/properties", "cpu_cores_co", "damaged"),
    ],
)
def test_damaged_capture_is_refused(tmp_path, path, text, complaint):
    Machine(tmp_path, "gfx90a").write(path, text)
    ran = doctor("--sysroot", tmp_path)
    assert ran.code == 2
    assert complaint in ran.err


def test_what_is_no_machine_is_refused(tmp_path):
    (tmp_path / "notes.txt").write_text("hello")
    os.mkfifo(tmp_path / "pipe")
    for name in ("", "notes.txt", "pipe", "missing"):
        with pytest.raises(UsageError):
            report_on(tmp_path / name)


def test_links_stay_inside_and_pipes_do_not_block(tmp_path):
    Machine(tmp_path / "outside", "gfx1100")
    machine = Machine(tmp_path / "inside", "gfx90a")
    nodes = machine.root / NODES
    (nodes / "2").symlink_to(tmp_path / "outside" / NODES / "1")
    (nodes / "3").symlink_to("../" * 7 + f"outside/{NODES}/1")
    (nodes / "4").symlink_to("4")
    (nodes / "5").symlink_to(f"/{NODES}/1")
    os.mkfifo(machine.root / "proc/cmdline")
    assert [gpu["target"] for gpu in machine.report().facts["gpus"]] == ["gfx90a", "gfx90a"]


FIELDS = ["simd_count", "gfx_target_version", "capability", "unique_id", "drm_render_minor"]


@settings(max_examples=40)
@given(st.dictionaries(st.sampled_from(FIELDS), st.integers().map(str) | st.text("09x -\n\0²")))
def test_any_properties_give_a_report_or_a_refusal(tmp_path_factory, properties):
    machine = Machine(tmp_path_factory.mktemp("machine"), "gfx90a", **properties)
    try:
        assert len(machine.report(gpu_targets="gfx90a").facts["gpus"]) <= 1
    except UsageError:
        assert "simd_count" in properties


@given(st.integers(0, 900), st.integers(0, 900), st.text(max_size=20))
def test_cut_rocminfo_invents_no_gpu(start, end, junk):
    text = rocminfo_text("gfx90a:sramecc+:xnack-", "gfx1030")
    gpus = parse_rocminfo(text[: min(start, end)] + junk + text[max(start, end) :]).gpus
    assert len(gpus) <= 2


def test_diff_shows_only_what_differs(tmp_path):
    for name, machine in (("a", ["gfx942"]), ("b", ["gfx942", "gfx1030"])):
        Machine(tmp_path / name, *machine)
        ran = doctor_json("--sysroot", tmp_path / name, env={"HSA_XNACK": "1"})
        (tmp_path / f"{name}.json").write_text(ran.out, encoding="utf-16")
    a, b = tmp_path / "a.json", tmp_path / "b.json"
    found = {d["name"]: (d["a"], d["b"]) for d in doctor_json("diff", a, b).json["differences"]}
    assert found["xnack.mode"] == ("passed", "failed")
    assert found["xnack.disabled"][0] is None
    assert "gpu.present" not in found
    assert doctor("diff", a, a).out == "No difference.\n"
    assert "gfx1030" in doctor("diff", tmp_path / "a", tmp_path / "b").out


@pytest.mark.parametrize(
    "facts", ["[]", '{"a":' * 400 + "1" + "}" * 400, '{"a": 1'], ids=["list", "deep", "cut"]
)
def test_diff_refuses_what_is_no_report(tmp_path, facts):
    good, bad = tmp_path / "good.json", tmp_path / "bad.json"
    good.write_text(json.dumps({"schema": 1, "findings": []}))
    bad.write_text(f'{{"schema": 1, "findings": [], "facts": {facts}}}')
    ran = doctor("diff", good, bad)
    assert ran.code == 2
    assert "bad.json" in ran.err


def test_a_capture_from_the_first_release_gives_the_same_answers():
    """That release wrote both the capture and the report on it."""
    released = Path(__file__).parent / "released"
    then = json.loads((released / "report.json").read_text())
    now = doctor_json("--sysroot", released / "capture", "--only", "gpu,xnack").json

    def causes(report):
        return [(found["id"], found["severity"], found["subject"]) for found in report["findings"]]

    assert causes(now) == causes(then) != []
    assert all(now["facts"][name] == then["facts"][name] for name in ("distro", "gpus", "xnack"))
