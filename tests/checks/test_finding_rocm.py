"""ROCm in the layouts that AMD ships, made from the real toolchain of the embedded environment."""

import pytest

from gauntlet.cases import Case
from gauntlet.scene import Scene, faults_in

LAY_OUT = """
lay_out() {
    mkdir -p "$1/llvm/bin" "$1/include/hip" "$1/lib"
    ln -s /usr/bin/clang++-17 "$1/llvm/bin/clang++"
    sed "s/MAJOR 5/MAJOR $2/" /usr/include/hip/hip_version.h > "$1/include/hip/hip_version.h"
    touch "$1/lib/libamdhip64.so"
}
"""
WHEEL = "/srv/venv/lib/python3.12/site-packages/_rocm_sdk_devel"
UNNAMED = {"CMAKE_CXX_COMPILER": ""}


@pytest.mark.parametrize(
    ("root", "variables"),
    [
        ("/opt/rocm", {}),
        ("/opt/rocm-5.10.0", {}),
        ("/opt/rocm/core-7.14", {}),
        ("/srv/tarball", {"ROCM_PATH": "/srv/tarball"}),
        ("/srv/tarball", {"CMAKE_PREFIX_PATH": "/srv/tarball"}),
        (WHEEL, {"VIRTUAL_ENV": "/srv/venv"}),
        (WHEEL.replace("/lib/", "/lib64/"), {"VIRTUAL_ENV": "/srv/venv"}),
        ("/usr/local/lib/python3.12/dist-packages/_rocm_sdk_devel", {}),
    ],
)
def test_rocm_is_found_wherever_it_is(root, variables, tmp_path):
    inject = f"{LAY_OUT}lay_out /opt/rocm-5.9.0 5; lay_out {root} 5"
    inject += "; cp /bin/false /usr/local/bin/rocm-sdk"
    with Scene(Case("layout", inject=inject, variables=variables, defines=UNNAMED), tmp_path) as s:
        (check,) = s.doctor("--only", "rocm.compiler")["checks"]
    assert (check["status"], check["reason"]) == ("passed", f"{root}/llvm/bin/clang++")


@pytest.mark.slow
def test_a_runtime_image_is_called_one(tmp_path):
    inject = "remove libamdhip64-dev hipcc clang-17"
    with Scene(Case("runtime", inject=inject, defines=UNNAMED), tmp_path) as scene:
        report = scene.doctor("--only", "rocm")
        (found,) = faults_in(report)
        scene.follow([found])
        assert faults_in(scene.doctor("--only", "rocm.device-libs")) == []
    assert found["id"] == "rocm.not-found"
    assert "only the HIP runtime" in found["summary"]


@pytest.mark.slow
def test_no_configure_command_is_advised_until_there_is_a_hip_compiler(tmp_path):
    inject = "remove libamdhip64-dev hipcc clang-17"
    with Scene(Case("runtime", inject=inject, defines=UNNAMED), tmp_path) as scene:
        report = scene.doctor()
        assert (report["facts"]["compiler"]["kind"], report["configure"]) == ("gcc", None)
        scene.follow(faults_in(report))
        assert "clang++" in scene.doctor()["configure"]["defines"]["CMAKE_CXX_COMPILER"]


def test_a_second_release_on_the_library_path_is_noticed(tmp_path):
    variables = {"LD_LIBRARY_PATH": "/srv/other/lib:/srv/mine"}
    case = Case("mixed", inject=f"{LAY_OUT}lay_out /srv/other 6", variables=variables)
    with Scene(case, tmp_path) as scene:
        (found,) = faults_in(scene.doctor("--only", "rocm.one-release"))
        scene.follow([found])
        assert faults_in(scene.doctor("--only", "rocm.one-release")) == []
    assert (found["id"], found["subject"]) == ("rocm.mixed-versions", "/srv/other")
    assert scene.variables["LD_LIBRARY_PATH"] == "/srv/mine"


@pytest.mark.parametrize(
    ("distro", "root", "advised"),
    [
        ("ID=sles\nVERSION_ID=15.7", "/opt/rocm", "/zyp/6.4.3/"),
        ("ID=sles\nVERSION_ID=15.7", "/srv/tarball", None),
        ("ID=debian\nVERSION_ID=13", "/opt/rocm", None),
    ],
)
def test_advice_never_brings_in_a_second_release(distro, root, advised, tmp_path):
    inject = f"""{LAY_OUT}lay_out {root} 6
    mkdir {root}/.info; echo 6.4.3-128 > {root}/.info/version
    rm /etc/os-release; echo '{distro}' > /etc/os-release
    rm -r /usr/lib/llvm-17/lib/clang/17/amdgcn"""
    with Scene(Case("advice", inject=inject, variables={"ROCM_PATH": root}), tmp_path) as scene:
        (found,) = faults_in(scene.doctor("--only", "rocm.device-libs"))
    commands = " ".join(found["fix"]["commands"])
    assert advised in commands if advised else commands == ""


@pytest.mark.parametrize(
    ("distro", "package"),
    [("ID=ubuntu\nVERSION_ID=26.04", "rocm-device-libs-17"), ("ID=rhel\nVERSION_ID=9.6", None)],
)
def test_a_distro_s_own_rocm_gets_nothing_from_amd(distro, package, tmp_path):
    inject = f"""rm /etc/os-release; echo '{distro}' > /etc/os-release
    rm -r /usr/lib/llvm-17/lib/clang/17/amdgcn"""
    with Scene(Case("advice", inject=inject), tmp_path) as scene:
        (found,) = faults_in(scene.doctor("--only", "rocm.device-libs"))
    commands = [command.removeprefix("sudo ") for command in found["fix"]["commands"]]
    assert commands == (["apt-get update", f"apt-get install -y {package}"] if package else [])
