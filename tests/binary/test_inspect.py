import re

import pytest

from doctor.binary.contents import held_targets, read_contents
from envs.runners.base import Mount
from envs.runners.bubblewrap import RootfsRunner
from tests.support.commands import doctor, doctor_json
from tests.support.layers import Layer, base_root
from tests.support.machines import Machine

BOTH = {"gfx90a:xnack+", "gfx1100"}
BUILD = """
cc=$(ls /usr/bin/clang++-[0-9]* | tail -n 1)
hip="$cc -x hip -nogpulib -nogpuinc -fPIC -c"
both="--offload-arch=gfx90a:xnack+ --offload-arch=gfx1100"
echo '__attribute__((device, used)) int NAME;' > k.hip
$hip $both k.hip -DNAME=a -o both.o "$@"
$hip --offload-arch=gfx1100 k.hip -DNAME=b -o a-member-with-a-long-name.o "$@"
$hip $both -fgpu-rdc k.hip -o rdc.o
$hip $both -fgpu-rdc --offload-new-driver k.hip -o package.o
$hip $both --cuda-device-only k.hip -o kernels.hipfb "$@"
$hip --offload-arch=gfx90a:sramecc-:xnack+ --cuda-device-only --no-gpu-bundle-output k.hip -o k.co
echo 'int host;' | $cc -x c++ -c - -o host.o
$cc -shared -nostdlib both.o a-member*.o -o lib.so
ar rc lib.a host.o both.o a-member*.o
ar rcT thin.a host.o both.o a-member*.o
$(echo $cc | sed s/clang++/llvm-ar/) --format=bsd rc bsd.a host.o both.o a-member*.o
"""


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(("debian-13",), id="plain"),
        pytest.param(("debian-sid", "--offload-compress"), id="compressed", marks=pytest.mark.slow),
    ],
)
def built(request, tmp_path_factory):
    environment, *flags = request.param
    folder = tmp_path_factory.mktemp("built")
    with RootfsRunner(base_root(environment), mounts=[Mount(folder, writable=True)]) as runner:
        done = runner.run(["sh", "-ec", BUILD, "sh", *flags], cwd=folder)
    assert done.ok, done.output
    assert (b"CCOB" in (folder / "lib.so").read_bytes()) == bool(flags)
    return folder


@pytest.mark.parametrize(
    ("name", "targets"),
    [
        *((name, BOTH) for name in ("both.o", "rdc.o", "package.o", "kernels.hipfb")),
        ("k.co", {"gfx90a:sramecc-:xnack+"}),
        ("host.o", set()),
    ],
)
def test_what_clang_builds(built, name, targets):
    assert held_targets(built / name) == targets


@pytest.mark.parametrize("name", ["lib.so", "lib.a", "thin.a", "bsd.a"])
def test_every_bundle_of_a_library_is_counted(built, name):
    assert read_contents(built / name).targets == {"gfx1100": 2, "gfx90a:xnack+": 1}


def test_verdict_follows_the_machines_xnack_mode(built, tmp_path):
    asked = ("inspect", built / "both.o", "--sysroot", Machine(tmp_path, "gfx90a").root)
    ran = doctor_json(*asked)
    assert (ran.code, ran.ids()) == (1, ["xnack.mismatch"])
    cured = doctor(*asked, env=ran.findings()[0]["fix"]["variables"])
    assert cured.code == 0
    assert "Loads on gfx90a:sramecc+:xnack+" in cured.out


def test_verdict_for_named_gpus(built):
    ran = doctor_json("inspect", built / "lib.a", "--gpu-targets", "RX 7900 XTX,MI210,MI300X")
    (binary,) = ran.json["facts"]["binaries"]
    assert binary["loads"] == {"gfx1100": "yes", "gfx90a": "with XNACK on", "gfx942": "no"}
    assert [held["xnack"] for held in binary["targets"]] == ["unsupported", "on"]
    assert [found["subject"] for found in ran.findings("error")] == ["gfx942"]
    partly = doctor("inspect", built / "lib.a", "--gpu-targets", "gfx90a:xnack+")
    assert (partly.code, "Only 1 of the 2 bundles" in partly.out) == (0, True)


def test_host_code_is_no_fault(built):
    ran = doctor("inspect", built / "host.o", "--gpu-targets", "gfx90a")
    assert (ran.code, ran.out.splitlines()[-1].strip()) == (0, "No GPU code.")


@pytest.mark.slow
def test_agrees_with_llvm_objdump_on_rocrand(tmp_path):
    with Layer(base_root("debian-sid"), tmp_path) as layer:
        listing = layer.sh(
            "apt-get update >&2; apt-get install -y --no-install-recommends librocrand1 >&2;"
            "mkdir /probe; cp -L /usr/lib/*/librocrand.so.1 /probe/lib.so;"
            "$(ls /usr/bin/llvm-objdump-* | tail -n 1) --offloading /probe/lib.so"
        )
        ours = read_contents(layer.root / "probe/lib.so").targets
    theirs = re.findall(r"amdhsa--(\S+)", listing)
    assert len(set(theirs)) > 5
    assert ours == {target: theirs.count(target) for target in theirs}
