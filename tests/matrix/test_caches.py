import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.cells import Workshop, error_ids, log_of, tiny_project, write


@pytest.fixture
def storage():
    """The URL of a remote cache on loopback."""
    held = {}

    class Handler(BaseHTTPRequestHandler):
        def do_PUT(self):
            held[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
            self.answer(200, b"")

        def do_GET(self):
            self.answer(200 if self.path in held else 404, held.get(self.path, b""))

        def do_HEAD(self):
            self.answer(200 if self.path in held else 404, b"")

        def answer(self, status, body):
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.slow
def test_two_machines_share_remote_storage(tmp_path, storage):
    rates = []
    for machine in (Workshop(tmp_path / "first"), Workshop(tmp_path / "second")):
        config = f'[run]\nremote-cache = "{storage}|connect-timeout=60000"\n'
        write(machine.folder, {"rocm-ci.toml": config})
        cell = machine.one(
            "--source", tiny_project(machine.folder / "tiny"), "--gpu-targets=gfx90a"
        )
        rates.append(cell["cache_hit_rate"])
    assert rates == [0, 1]


def test_a_cache_that_was_asked_for_must_be_there(warm):
    cell = warm.one(*warm.flags, "--compiler-cache=sccache", status="blocked")
    assert error_ids(cell) == ["dependency.missing"]


def with_sccache(workshop, script):
    """Flags for a build whose `sccache` is this script. It may run $0.real, the machine's own."""
    tools = write(workshop.folder / "tools", {"sccache": f"#!/bin/sh\n{script}\n"})
    (tools / "sccache").chmod(0o755)
    if program := shutil.which("sccache"):
        shutil.copy(program, tools / "sccache.real")
    path = f'[env.debian-13]\nvariables = {{ PATH = "{tools}:/usr/bin:/bin" }}\n'
    write(workshop.folder, {"rocm-ci.toml": path})
    source = tiny_project(workshop.folder / "tiny")
    return ("--source", source, "--compiler-cache=sccache", "--mount", tools)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("sccache"), reason="sccache is not installed")
def test_each_sccache_server_has_its_own_directory_and_serves_an_empty_build_folder(workshop):
    show = 'echo "idle $SCCACHE_IDLE_TIMEOUT in $SCCACHE_DIR" >&2; exec "$0.real" "$@"'
    flags = (*with_sccache(workshop, show), "--gpu-targets=gfx90a,gfx1100")
    assert workshop.run(*flags).code == 0
    assert [cell["cache_hit_rate"] for cell in workshop.cells] == [0, 0]
    first, second = (re.search(r"idle (\d+) in (.+)", log_of(cell)) for cell in workshop.cells)
    assert first[2] != second[2]
    assert int(first[1]) > 3600
    assert workshop.run(*flags, "--fresh").code == 0
    assert [cell["cache_hit_rate"] for cell in workshop.cells] == [1, 1]


@pytest.mark.slow
@pytest.mark.parametrize(("version", "is_noted"), [("0.7.7", True), ("0.10.0", False)])
def test_an_sccache_that_is_too_old_for_hip_is_noted(workshop, version, is_noted):
    flags = with_sccache(workshop, f"echo sccache {version}")
    cell = workshop.one(*flags, "--gpu-targets=gfx90a", "--depth=configure")
    assert ("caches no HIP source" in cell["reason"]) == is_noted
