"""Set-ups in which a sound kernel fails to compile, with the real clang of the test environment."""

import re

from gauntlet.cases import Case
from gauntlet.scene import Scene, faults_in
from tests.support.logs import errors

# A newer ROCm in /opt/rocm beside the distro's HIP in /usr. Only its headers have hipBrandNew.
SECOND_ROCM = """
mkdir -p /opt/rocm/include /opt/rocm/bin /opt/rocm/lib
cp -r /usr/include/hip /opt/rocm/include
sed -i 's/MAJOR 5/MAJOR 6/' /opt/rocm/include/hip/hip_version.h
echo 'void hipBrandNew();' >> /opt/rocm/include/hip/hip_version.h
printf 'HIP_VERSION_%s\\n' MAJOR=6 MINOR=7 PATCH=0 > /opt/rocm/bin/.hipVersion
touch /opt/rocm/lib/libamdhip64.so
cp -rL "$(dirname "$(dirname "$(find /usr/lib -name ocml.bc | head -1)")")" /opt/rocm/amdgcn
printf '#include <hip/hip_version.h>\\nvoid f() { hipBrandNew(); }\\n' > "$WORK/new.hip"
"""
CONSTANT_OPERAND = """
cat > "$WORK/wait.hip" <<'END'
inline __attribute__((device, always_inline)) void wait(int n) {
  asm volatile("s_nop %0" :: "n"(n));
}
__attribute__((device, used)) void run() { wait(1); }
END
"""
COMPILE = "clang++-17 --offload-arch=gfx90a -nogpulib -c -o /dev/null"


def test_the_distros_headers_that_shadow_another_rocm_are_found_and_cured(tmp_path):
    case = Case("shadow", inject=SECOND_ROCM, variables={"ROCM_PATH": "/opt/rocm"})
    build = f"{COMPILE} --cuda-host-only -fsyntax-only new.hip"
    with Scene(case, tmp_path) as scene:
        assert "hipBrandNew" in scene._run(build).stdout
        (found,) = faults_in(scene.doctor("--only", "rocm.own-headers"))
        scene.follow([found])
        assert scene.doctor("--only", "rocm.own-headers")["checks"][0]["status"] == "passed"
        assert scene._run(build).ok
    assert (found["id"], found["subject"]) == ("rocm.mixed-versions", "/usr/include/hip")


def test_device_code_at_o0_is_foreseen_named_in_the_log_and_cured(tmp_path):
    case = Case("debug", inject=CONSTANT_OPERAND, defines={"CMAKE_BUILD_TYPE": "Debug"})
    build = f"set -x; {COMPILE} -nogpuinc --cuda-device-only -g wait.hip"
    with Scene(case, tmp_path) as scene:
        (found,) = faults_in(scene.doctor("--only", "cxx.optimization"))
        failed = scene._run(build)
        advised = re.search(r"-DCMAKE_CXX_FLAGS=(\S+)", found["fix"]["text"])[1]
        scene.defines["CMAKE_CXX_FLAGS"] = advised
        assert scene.doctor("--only", "cxx.optimization")["checks"][0]["status"] == "passed"
        assert scene._run(f"{build} {advised}").ok
    assert found["id"] == errors(failed.stdout)[0][0] == "cxx.needs-optimization"


def test_a_healthy_set_up_passes_both_checks(tmp_path):
    with Scene(Case("healthy"), tmp_path) as scene:
        report = scene.doctor("--only", "rocm.own-headers,cxx.optimization")
    assert [check["status"] for check in report["checks"]] == ["passed", "passed"]
