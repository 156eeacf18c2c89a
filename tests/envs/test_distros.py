"""Recognising distros, and the install advice for them."""

import re
import subprocess

import pytest

from envs.catalog.definition import environments
from envs.catalog.distro import identify, named
from envs.catalog.packages import NEEDS, install_commands, merge_commands
from envs.catalog.profiles import load_data, load_profile, profile_names
from envs.support.errors import UsageError


def release(distro_id, version="", like="", more=""):
    return identify(f'NAME="x"\nID="{distro_id}"\nVERSION_ID="{version}"\nID_LIKE="{like}"\n{more}')


@pytest.mark.parametrize(
    ("fields", "manager", "profile"),
    [
        (("sles", "15.7", "suse"), "zypper", "sles-15.7"),
        (("sles", "15.4", "suse"), "zypper", "sles-15.6"),
        (("sles_sap", "15.6", "suse"), "zypper", "sles-15.6"),
        (("sles", "16.0", "suse opensuse"), "zypper", "sles-16.0"),
        (("opensuse-leap", "15.6", "suse opensuse"), "zypper", "opensuse-leap-15.6"),
        (("opensuse-tumbleweed", "20240823", "opensuse suse"), "zypper", "opensuse-tumbleweed"),
        (("rhel", "8.10", "fedora"), "dnf", "rhel-8"),
        (("rhel", "10.0", "centos fedora"), "dnf", "rhel-10"),
        (("ol", "9.1", "fedora"), "dnf", "rhel-9"),
        (("centos", "9", "rhel fedora"), "dnf", "almalinux-9"),
        (("rocky", "8.9", "rhel centos fedora"), "dnf", "almalinux-8"),
        (("eurolinux", "9.2", "rhel fedora centos"), "dnf", "rhel-9"),
        (("fedora", "43"), "dnf", "fedora"),
        (("azurelinux", "3.0"), "tdnf", "azurelinux"),
        (("ubuntu", "22.04", "debian"), "apt", "ubuntu-22.04"),
        (("ubuntu", "25.10", "debian"), "apt", "ubuntu-24.04"),
        (("linuxmint", "21.3", "ubuntu debian", "UBUNTU_CODENAME=jammy"), "apt", "ubuntu-22.04"),
        (("debian", "12"), "apt", "debian-12"),
        (("debian", "", "", 'PRETTY_NAME="Debian GNU/Linux forky/sid"'), "apt", "debian-sid"),
        (("manjaro", "", "arch"), "pacman", "arch"),
        (("nixos", "24.05"), None, None),
        (("../common", "1"), None, None),
    ],
)
def test_a_release_gets_its_package_manager_and_names(fields, manager, profile):
    found = release(*fields)
    assert (found.id, found.manager, found.profile) == (fields[0], manager, profile)


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("SLES15SP6", "sles-15.6"),
        ("ubuntu", "ubuntu-24.04"),
        ("rhel 9", "rhel-9"),
        ("arch", "arch"),
    ],
)
def test_names_are_read_as_people_type_them(typed, name):
    assert named(typed).name == name


def test_a_misspelt_name_gets_the_nearest():
    with pytest.raises(UsageError, match=r"Did you mean 'ubuntu-22\.04'"):
        named("ubunto-22.04")


def advice(name, *needs, **values):
    return install_commands(named(name), needs, values, sudo=True)


def test_apt_advice_works_with_empty_package_lists():
    assert advice("debian-13", "sqlite3", "ninja", "rocmlir") == (
        "sudo apt-get update",
        "sudo apt-get install -y libsqlite3-dev ninja-build",
    )
    assert advice("debian-13", "rocmlir") == ()


@pytest.mark.parametrize(
    ("name", "gcc", "package"),
    [
        ("ubuntu-22.04", "12", "libstdc++-12-dev"),
        ("sles-15.7", "13", "libstdc++6-devel-gcc13"),
        ("rhel-9", "11", "libstdc++-devel"),
        ("rhel-9", "13", "gcc-toolset-13-libstdc++-devel"),
    ],
)
def test_headers_are_those_of_the_gcc_that_clang_chose(name, gcc, package):
    assert advice(name, "libstdcxx", gcc=gcc)[-1].endswith(f" {package}")


def test_a_value_cannot_become_a_command():
    assert advice("debian-13", "libstdcxx", gcc="13; reboot") == ()
    assert "reboot" not in "".join(advice("ubuntu-24.04", "hip", rocm="7.2.$(reboot)"))
    odd = release("rhel", "9;reboot.1")
    assert "reboot" not in "".join(install_commands(odd, ["ninja"], sudo=True))


def test_amd_s_packages_are_not_offered_to_a_rocm_from_elsewhere():
    assert advice("ubuntu-24.04", "rocblas", rocm="5.7") == ()


def test_another_release_s_repositories_are_never_added():
    assert advice("ubuntu-20.04", "hip") == ()
    assert advice("ubuntu-20.04", "hip", "cmake")[-1] == "sudo apt-get install -y cmake"
    assert "15.6" not in "".join(advice("sles-15.4", "newer-gcc", "hip"))


@pytest.mark.parametrize(
    ("version", "address", "package"),
    [
        ("6.1.2", "repo.radeon.com/rocm/rhel9/6.1.2/main", "hip-devel"),
        ("7.12", "repo.amd.com/rocm/packages/rhel9/x86_64", "amdrocm-runtime-devel7.12"),
        ("6.4.3", "repo.radeon.com/rocm/el9/6.4.3/main", "hip-devel"),
        ("7.0.0", "repo.radeon.com/rocm/el9/7.0/main", "hip-devel"),
        ("7.14", "repo.amd.com/rocm/packages-multi-arch/rhel9/x86_64", "amdrocm-runtime-devel7.14"),
        (
            "10.0",
            "stable.repo.amd.com/rocm/core/packages/rhel9/x86_64",
            "amdrocm-runtime-devel10.0",
        ),
    ],
)
def test_each_generation_of_amd_s_repositories(version, address, package):
    *setup, install = advice("almalinux-9", "hip", rocm=version)
    assert f"baseurl=https://{address} priority=50 gpgcheck=1" in setup[-1]
    assert install == f"sudo dnf install -y {package}"


@pytest.mark.parametrize(
    ("values", "suffix"),
    [
        ({"rocm": "7.12"}, "7.12-gfx94x"),
        ({"rocm": "7.12", "gpu_family": "gfx120x"}, "7.12-gfx120x"),
        ({"rocm": "7.14", "gpu_family": "gfx120x"}, "7.14"),
    ],
)
def test_libraries_are_named_by_gpu_family_only_where_amd_does_so(values, suffix):
    install = advice("ubuntu-24.04", "rocrand", **values)[-1]
    assert install.endswith(f" amdrocm-rand-dev{suffix} amdrocm-rand{suffix}")


def test_a_merged_plan_adds_repositories_first_and_installs_once():
    parts = [
        ("export A=1",),
        advice("debian-sid", "half"),
        advice("debian-sid", "composable-kernel"),
    ]
    export, repository, refresh, install, *then = merge_commands(parts)
    assert (export, refresh) == ("export A=1", "sudo apt-get update")
    assert "experimental" in repository
    assert install == "sudo apt-get install -y libhalf-dev libcomposable-kernel-dev"
    assert then == list(parts[1][2:])
    assert merge_commands(command for part in parts for command in part) == merge_commands(parts)


@pytest.mark.parametrize("name", sorted(profile_names()))
def test_a_data_file_names_only_known_needs(name):
    profile = load_profile(name)
    listed = [*profile["needs"], *profile.get("without", ()), *profile["project_options"]["miopen"]]
    assert {need.partition(":")[0] for need in (*listed, *profile["packages"])} <= NEEDS
    assert all("names" in entry for entry in profile["packages"].values())
    assert all(set(layout) <= NEEDS for layout in load_data("amd")["layouts"].values())


def test_all_advice_is_complete_shell_with_signatures_checked():
    built = (found for found in environments().values() if not found.is_host)
    distros = {*(found.distro for found in built), named("arch"), named("tumbleweed")}
    script = "\n".join(c for d in distros for c in install_commands(d, sorted(NEEDS), sudo=True))
    assert subprocess.run(["sh", "-n"], input=script.encode()).returncode == 0
    assert not re.search(r"\{[a-z]+\}|gpgcheck=0|no-?gpg|trusted=yes|addrepo -G|http://", script)


@pytest.mark.parametrize("name", ["ubuntu-24.04", "ubuntu-26.04", "rhel-9", "sles-15.7", "fedora"])
def test_advice_for_root_has_no_sudo(name):
    commands = install_commands(named(name), sorted(NEEDS), sudo=False)
    assert commands
    assert "sudo" not in "\n".join(commands)
