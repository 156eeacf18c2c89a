"""What every runner promises, on each real engine."""

import os
import subprocess
import sys
import threading
import uuid
from pathlib import Path

import pytest

from envs.runners.apptainer import ApptainerRunner
from envs.runners.base import Mount
from envs.runners.bubblewrap import RootfsRunner
from envs.runners.container import ContainerRunner
from envs.runners.container_engines import probe
from tests.support.commands import doctor_json, environment
from tests.support.engines import private_engine, processes_with, tiny_root, wait_until

SLOW_ENGINES = [pytest.param(n, marks=pytest.mark.slow) for n in ("podman", "docker", "apptainer")]


def open_runner(engine, image, **options):
    if engine == "bubblewrap":
        return RootfsRunner(Path(image), **options)
    if engine == "apptainer":
        return ApptainerRunner(probe(engine), Path(image), label="tiny", **options)
    return ContainerRunner(probe(engine), image, label="tiny", **options)


class Place:
    def __init__(self, name, image, engine=None):
        self.name, self.image, self.engine = name, str(image), engine

    def __call__(self, **options):
        return open_runner(self.name, self.image, **options)

    def containers(self):
        return self.engine.containers() if self.name in ("podman", "docker") else []


@pytest.fixture(scope="module", params=["bubblewrap", *SLOW_ENGINES])
def place(request, tmp_path_factory):
    name, root = request.param, tiny_root(tmp_path_factory.mktemp("tiny"))
    (root / "etc/absolute").symlink_to("/etc/os-release")
    (root / "etc/upwards").symlink_to("../../../../../../../../etc/os-release")
    (root / "etc/loop").symlink_to("loop")
    if name == "bubblewrap":
        yield Place(name, root)
        return
    with private_engine(name) as engine, pytest.MonkeyPatch.context() as patch:
        for variable, value in engine.variables.items():
            patch.setenv(variable, value)
        probe.cache_clear()
        image = root if name == "apptainer" else engine.import_root(root, "localhost/tiny:1")
        yield Place(name, image, engine)
    probe.cache_clear()


def long_sleep():
    """A duration that no other process has."""
    return f"600.{uuid.uuid4().int % 10**9}"


def is_sleeping(duration):
    commands = (Path(f"/proc/{pid}/cmdline") for pid in processes_with(f"sleep\0{duration}"))
    return any(c.exists() and c.read_bytes().startswith(b"sleep") for c in commands)


def test_arguments_output_and_exit_code_pass_unchanged(place):
    words = ["a b", "$(id)", "'\"", "", "x=1,y", "é\n"]
    with place() as runner:
        done = runner.run(["sh", "-c", 'printf "[%s]" "$@"; echo oops >&2; exit 7', "sh", *words])
        missing = runner.run(["no-such-program"])
    assert done.stdout == "".join(f"[{word}]" for word in words)
    assert (done.returncode, done.stderr) == (7, "oops\n")
    assert missing.returncode == 127


def test_only_the_variables_given_get_in(place, monkeypatch):
    monkeypatch.setenv("CUDA_PATH", "/usr/local/cuda")
    monkeypatch.setenv("https_proxy", "http://proxy.invalid")
    given = {"KEPT": "a,b $HOME", "DROPPED": "1", "EMPTY": "", "TMPDIR": "/nowhere"}
    with place(variables=given) as runner:
        done = runner.run(["env"], variables={"DROPPED": None, "FROM_IMAGE": None})
        assert runner.environ["KEPT"] == "a,b $HOME"
        assert runner.shell('touch "$HOME/file"').ok
    seen = dict(line.partition("=")[::2] for line in done.stdout.splitlines())
    assert (seen["KEPT"], seen["EMPTY"], seen["TMPDIR"]) == ("a,b $HOME", "", "/nowhere")
    assert not {"CUDA_PATH", "https_proxy", "DROPPED", "FROM_IMAGE"} & seen.keys()


def test_a_secret_variable_is_on_no_command_line(place):
    with place(variables={"CACHE_TOKEN": "hunter2-$HOME`id`"}) as runner:
        assert "hunter2" not in " ".join(runner.launch(["true"], {}, None).argv)
        assert runner.shell('printf %s "$CACHE_TOKEN"').stdout == "hunter2-$HOME`id`"


def test_source_is_read_only_and_output_is_the_callers(place, tmp_path):
    source = tmp_path / 'my src, "v2": é'
    out = source / "out"
    out.mkdir(parents=True)
    (source / "file").write_text("text")
    with place(mounts=[Mount(out, writable=True), Mount(source)]) as runner:
        assert runner.run(["cat", source / "file"]).stdout == "text"
        assert runner.read_text(str(source / "file")) == "text"
        assert not runner.run(["touch", source / "new"]).ok
        assert runner.run(["touch", "made"], cwd=out).ok
        assert not runner.exists(str(Path(__file__)))
    assert (out / "made").stat().st_uid == os.geteuid()


def test_files_read_as_a_process_inside_sees_them(place):
    with place() as runner:
        for path in ("/etc/absolute", "/etc/upwards", "/bin/../../etc/os-release"):
            assert runner.read_text(path) == runner.run(["cat", path]).stdout != ""
        assert runner.read_text("/etc/loop") is None
        assert runner.realpath("/bin/cat") == "/usr/bin/cat"
        assert runner.glob("/bin/s[l]*", "/etc/[al]bsol*", "/no/*") == [
            "/bin/sleep",
            "/etc/absolute",
        ]
        assert runner.which("cat") in ("/usr/bin/cat", "/bin/cat")
        assert runner.which("python3") is None
        assert runner.is_dir("/sys/kernel")
        assert "MemTotal" in runner.read_text("/proc/meminfo")
        assert runner.read_text("/proc/self/cgroup")
        assert not runner.exists("/dev/kfd")
        with pytest.raises(IsADirectoryError):
            runner.read_bytes("/etc")
        assert runner.shell('echo shared > "$1/note"', str(runner.scratch)).ok
        assert (runner.scratch / "note").read_text() == "shared\n"
    assert not runner.scratch.exists()


def test_there_is_no_network_unless_asked(place):
    host = os.readlink("/proc/self/ns/net")
    for network in (False, True):
        with place(network=network) as runner:
            assert (runner.run(["readlink", "/proc/self/ns/net"]).stdout.strip() == host) == network


def test_a_timeout_kills_the_process_inside_and_spares_the_rest(place):
    duration = long_sleep()
    with place() as runner:
        script = 'trap "" TERM; sleep "$0" & echo started; wait'
        done = runner.run(["sh", "-c", script, duration], timeout=4)
        assert (done.timed_out, done.stdout) == (True, "started\n")
        wait_until(lambda: not is_sleeping(duration), 20)
        assert runner.run(["true"]).ok


def test_stop_ends_everything(place):
    duration = long_sleep()
    with place() as runner:
        worker = threading.Thread(target=runner.run, args=(["sleep", duration],))
        worker.start()
        wait_until(lambda: is_sleeping(duration))
        runner.stop()
        worker.join()
        assert not place.containers()
        wait_until(lambda: not is_sleeping(duration), 20)
        assert not runner.run(["true"]).ok


def test_nothing_outlives_a_killed_product(place, tmp_path):
    duration = long_sleep()
    code = (
        "import sys; from tests.envs.test_runners import open_runner as o; "
        "r = o(*sys.argv[1:3]); print(r.scratch, flush=True); r.run(['sleep', sys.argv[3]])"
    )
    argv = [sys.executable, "-c", code, place.name, place.image, duration]
    with subprocess.Popen(argv, env=environment(), stdout=subprocess.PIPE, text=True) as product:
        scratch = product.stdout.readline().strip()
        wait_until(lambda: is_sleeping(duration))
        product.kill()
    wait_until(lambda: not is_sleeping(duration) and not place.containers(), 30)
    subprocess.run(["rm", "-r", scratch], check=True)


def test_the_doctor_examines_an_image_with_no_python(place, tmp_path):
    image = place.image
    if place.name == "apptainer":
        image = tmp_path / "tiny.sif"
        place.engine.command("build", image, tiny_root(tmp_path / "root"))
    is_image = place.name != "bubblewrap"
    ran = doctor_json(*(("--engine", place.name, "--image") if is_image else ("--rootfs",)), image)
    assert ran.code == 1
    assert ran.json["facts"]["distro"]["id"] == "sles"
    assert "zypper" in " ".join(c for found in ran.findings() for c in found["fix"]["commands"])
    assert "crashed" not in {check["status"] for check in ran.json["checks"]}
    assert not place.containers()


def test_a_disposable_runner_changes_the_system_only_for_itself(place):
    with place() as runner:
        if not (disposable := runner.disposable([])):
            pytest.skip("this engine has no writable layer")
        with disposable:
            assert disposable.shell("echo new > /etc/added; cat /etc/added").stdout == "new\n"
        assert not runner.exists("/etc/added")
