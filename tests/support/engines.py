"""Container engines of the tests' own: private storage, a private daemon, and no registry."""

import contextlib
import gzip
import hashlib
import http.server
import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import pytest

from envs.runners.host_programs import find_program
from envs.support.paths import remove_tree
from tests.support.commands import environment

_OCI = "application/vnd.oci.image"
_TOOLS = "sh bash cat dirname env grep head id ls mkdir mktemp readlink rm sleep stat touch true"


class PrivateEngine:
    """`variables` point the product, or `command`, at it."""

    def __init__(self, name, variables):
        self.name, self.variables = name, {key: str(value) for key, value in variables.items()}

    def command(self, *words):
        program = find_program(self.name) or "singularity"
        done = subprocess.run(
            [program, *map(str, words)], env=environment(self.variables), capture_output=True
        )
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode()

    def containers(self):
        return self.command("ps", "--all", "--quiet").split()

    def import_root(self, root, name):
        with tempfile.NamedTemporaryFile(suffix=".tar") as archive:
            subprocess.run(["tar", "-cf", archive.name, "-C", root, "."], check=True)
            self.command("import", "--change", "ENV FROM_IMAGE=yes", archive.name, name)
        return name


@contextlib.contextmanager
def short_folder():
    """Sockets need short paths, and other users need a way in."""
    folder = Path(tempfile.mkdtemp(prefix="rocm-test-", dir="/var/tmp"))
    folder.chmod(0o755)
    try:
        yield folder
    finally:
        points = re.findall(rf" ({folder}/\S*)", Path("/proc/self/mounts").read_text())
        for point in sorted(points, reverse=True):
            subprocess.run(["umount", "--lazy", point], capture_output=True)
        remove_tree(folder)


@contextlib.contextmanager
def private_engine(name):
    programs = {"docker": ["dockerd"], "apptainer": ["apptainer", "singularity"]}.get(name, [name])
    if not any(map(find_program, programs)):
        pytest.skip(f"{name} is not installed")
    start = {"podman": _podman, "docker": _docker, "apptainer": _apptainer}[name]
    with short_folder() as folder, start(folder) as engine:
        yield engine


def private_variables(folder):
    """For every engine at once, since the product asks each of them what it has."""
    (folder / "storage.conf").write_text(
        f'[storage]\ndriver = "overlay"\ngraphroot = "{folder}/graph"\nrunroot = "{folder}/run"\n'
        f'rootless_storage_path = "{folder}/graph"\n'
    )
    (folder / "containers.conf").write_text(
        f'[engine]\ntmp_dir = "{folder}/tmp"\nevents_logger = "none"\ncgroup_manager = "cgroupfs"\n'
        f'[network]\nnetwork_config_dir = "{folder}/networks"\n'
    )
    (folder / "client").mkdir(exist_ok=True)
    (folder / "client/config.json").write_text("{}")
    (folder / "registries.conf").write_text(
        '[[registry]]\nlocation = "127.0.0.1"\ninsecure = true\n'
    )
    return {
        "CONTAINERS_REGISTRIES_CONF": folder / "registries.conf",
        "APPTAINER_NOHTTPS": "true",
        "CONTAINERS_STORAGE_CONF": folder / "storage.conf",
        "CONTAINERS_CONF": folder / "containers.conf",
        "XDG_RUNTIME_DIR": folder,
        "DOCKER_HOST": f"unix://{folder}/docker.sock",
        "DOCKER_CONFIG": folder / "client",
        "APPTAINER_CACHEDIR": folder / "apptainer",
        "SINGULARITY_CACHEDIR": folder / "singularity",
        "APPTAINER_CONFIGDIR": folder / "apptainer",
    }


@contextlib.contextmanager
def _podman(folder):
    engine = PrivateEngine("podman", private_variables(folder))
    try:
        yield engine
    finally:
        engine.command("rm", "--all", "--force", "--time=0")
        engine.command("rmi", "--all", "--force")
        stop_pause_process(folder)


def stop_pause_process(folder):
    """Rootless podman leaves one behind, to keep its user namespace."""
    for file in (*folder.glob("*/pause.pid"), *folder.glob("*/*/pause.pid")):
        with contextlib.suppress(OSError, ValueError):
            os.kill(int(file.read_text()), 9)


@contextlib.contextmanager
def _docker(folder):
    if os.geteuid():
        pytest.skip("only root can start a Docker daemon")
    engine = PrivateEngine("docker", private_variables(folder))
    address = engine.variables["DOCKER_HOST"]
    (folder / "daemon.json").write_text("{}")
    options = {"host": address, "bridge": "none", "iptables": "false", "ip6tables": "false"}
    options |= {"ip-forward": "false", "ip-masq": "false", "config-file": folder / "daemon.json"}
    options |= {"data-root": folder / "data", "exec-root": folder / "x", "pidfile": folder / "pid"}
    argv = [find_program("dockerd"), *(f"--{name}={value}" for name, value in options.items())]
    if buildx := shutil.which("docker-buildx"):
        (folder / "client/cli-plugins").mkdir()
        (folder / "client/cli-plugins/docker-buildx").symlink_to(buildx)
    with (
        (folder / "log").open("wb") as log,
        subprocess.Popen(argv, stdout=log, stderr=log) as daemon,
    ):
        try:
            wait_until(
                lambda: daemon.poll() is not None or "API listen" in (folder / "log").read_text()
            )
            assert daemon.poll() is None, (folder / "log").read_text()
            yield engine
        finally:
            daemon.terminate()


@contextlib.contextmanager
def _apptainer(folder):
    yield PrivateEngine("apptainer", private_variables(folder))


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)


@contextlib.contextmanager
def dead_port():
    """A loopback port that is ours and refuses every connection."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def processes_with(marker):
    """The ids of live processes, in any container, whose command line holds `marker`."""
    found = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            found += [int(file.parent.name)] if marker.encode() in file.read_bytes() else []
    return found


def tiny_root(root):
    """A few megabytes of this machine's shell tools, with no Python."""
    programs = list(map(shutil.which, _TOOLS.split()))
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    for folder in ("usr/bin", "etc", "tmp", "var/lib", "var/tmp", "proc", "dev", "sys"):
        (root / folder).mkdir(parents=True)
    (root / "tmp").chmod(0o1777)
    (root / "bin").symlink_to("usr/bin")
    for program in programs:
        shutil.copy(program, root / "usr/bin")
    for library in set(re.findall(r"\s(/\S+) \(0x", listing)):
        target = root / library.lstrip("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, target)
    (root / "etc/os-release").write_text('ID="sles"\nVERSION_ID="15.7"\n')
    (root / "etc/passwd").write_text("root:x:0:0::/:/bin/sh\n")
    (root / "etc/group").write_text("root:x:0:\n")
    return root


@contextlib.contextmanager
def loopback_registry(root):
    """Serves `root` over plain HTTP as a one-layer image under any name. Yields its address."""
    layer = subprocess.run(["tar", "-c", "-C", root, "."], capture_output=True, check=True).stdout
    blobs = {}

    def described(content, kind):
        digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
        blobs[digest] = content
        return {"mediaType": f"{_OCI}.{kind}", "digest": digest, "size": len(content)}

    layers = {"type": "layers", "diff_ids": [described(layer, "layer.v1.tar")["digest"]]}
    architecture = {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine]
    config = {"architecture": architecture, "os": "linux", "config": {}, "rootfs": layers}
    manifest = {
        "schemaVersion": 2,
        "mediaType": f"{_OCI}.manifest.v1+json",
        "config": described(json.dumps(config).encode(), "config.v1+json"),
        "layers": [described(gzip.compress(layer, 1), "layer.v1.tar+gzip")],
    }

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            body = blobs.get(self.path.rpartition("/")[2]) or json.dumps(manifest).encode()
            self.send_response(200)
            self.send_header("Content-Type", manifest["mediaType"])
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with serving(Handler) as port:
        yield f"127.0.0.1:{port}"


@contextlib.contextmanager
def serving(handler):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
