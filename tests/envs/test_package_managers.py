"""Every install command and Containerfile, run by the real tools against dummy repositories."""

import json
import shutil

import pytest

from envs.build.setup_steps import recipe_for, script
from envs.catalog.definition import environments
from envs.catalog.packages import NEEDS, install_commands, merge_commands, resolve, succeeded
from envs.runners.bubblewrap import RootfsRunner
from tests.support.commands import rocm_ci
from tests.support.engines import dead_port, private_engine
from tests.support.layers import Layer
from tests.support.repositories import dummy_repositories, tools_root, versions_of

pytestmark = pytest.mark.slow

BUILT = {name: found for name, found in environments().items() if not found.is_host}
VENDORS = {name: found for name, found in BUILT.items() if not found.is_embedded}
LISTING = "rpm -qa --qf '%{NAME}\\n'; dpkg-query -W -f '${Package}\\n'"


@pytest.fixture(scope="module")
def repositories(tmp_path_factory):
    with dummy_repositories(tmp_path_factory.mktemp("r"), BUILT.values()) as served:
        yield served


@pytest.fixture
def machine(repositories, tmp_path):
    with Layer(tools_root(), tmp_path) as layer:

        def fresh(name):
            layer.sh(repositories.base_script(name))
            return layer

        yield fresh


def generations():
    """Each distro with its usual ROCm, and one of each package manager with the others."""
    for name, environment in VENDORS.items():
        others = versions_of(environment) if name in ("sles-15.7", "rhel-9", "ubuntu-24.04") else ()
        if not name.endswith("-stock"):
            yield from ((name, v) for v in dict.fromkeys((environment.rocm_version, *others)))


@pytest.mark.parametrize(("name", "version"), list(generations()))
def test_the_advice_for_every_need_installs_it(machine, repositories, name, version):
    layer, distro, values = machine(name), VENDORS[name].distro, {"rocm": version}
    needs = sorted(NEEDS)
    plan = merge_commands(install_commands(distro, [need], values, sudo=False) for need in needs)
    layer.sh("\n".join(map(repositories.redirect, plan)))
    expected = resolve(VENDORS[name].profile, needs, values).packages
    assert len(expected) > 30
    assert set(expected) <= set(layer.sh(LISTING).split())


@pytest.mark.parametrize("name", ["sles-15.7", "almalinux-9", "ubuntu-24.04"])
def test_advice_can_be_followed_twice(machine, repositories, name):
    commands = install_commands(VENDORS[name].distro, ["hip", "ccache"], sudo=False)
    layer = machine(name)
    layer.sh("\n".join(map(repositories.redirect, commands * 2)))
    assert "ccache" in layer.sh(LISTING).split()


def test_amd_s_package_wins_over_ubuntu_s_of_the_same_name(machine, repositories):
    commands = install_commands(VENDORS["ubuntu-24.04"].distro, ["rocminfo"], sudo=False)
    layer = machine("ubuntu-24.04")
    layer.sh("\n".join(map(repositories.redirect, commands)))
    assert layer.sh("dpkg-query -W -f '${Version}' rocminfo") == "0~amd"


def files_under(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_an_apt_source_from_amd_s_instructions_is_left_alone(machine, repositories):
    layer, amd = machine("ubuntu-26.04"), f"{repositories.url}/stable.repo.amd.com/rocm"
    key = "/etc/apt/keyrings/amdrocm.asc"
    source = f"Types: deb\nURIs: {amd}/core/packages/ubuntu2604/\nSuites: stable\n"
    source += f"Components: main\nSigned-By: {key}\n"
    (layer.root / "etc/apt/sources.list.d/amdrocm-stable.sources").write_text(source)
    layer.sh(f"/usr/lib/apt/apt-helper download-file {amd}/gpg/packages.gpg {key}")
    before = files_under(layer.root / "etc/apt")
    commands = install_commands(VENDORS["ubuntu-26.04"].distro, ["hip"], sudo=False)
    layer.sh("\n".join(map(repositories.redirect, commands)))
    assert "amdrocm-runtime-dev10.0" in layer.sh(LISTING).split()
    assert files_under(layer.root / "etc/apt") == before


def test_the_pin_matches_amd_s_origin_and_replaces_no_other(machine, repositories):
    layer = machine("ubuntu-26.04")
    commands = install_commands(VENDORS["ubuntu-26.04"].distro, ["hip"], sudo=False)
    script = "\n".join(map(repositories.redirect, commands))
    assert " 600" in layer.sh(f"{script}\napt-cache policy amdrocm-runtime-dev10.0 | tail -n 3")
    pin = layer.root / "etc/apt/preferences.d/rocm-pin-600"
    pin.write_text("# mine\n")
    layer.sh(f"rm /etc/apt/sources.list.d/rocm.list\n{script}")
    assert pin.read_text() == "# mine\n"


def test_the_perl_repository_is_added_only_if_it_is_needed_and_answers(machine, repositories):
    layer = machine("sles-15.7")
    commands = install_commands(VENDORS["sles-15.7"].distro, ["hip"], sudo=False)
    script = "\n".join(["set -e", *map(repositories.redirect, commands)])
    perl = layer.root / "etc/zypp/repos.d/devel_languages_perl.repo"
    layer.sh(script)
    assert not perl.exists()
    needy = repositories.repository_of_hip_that_needs_perl()
    layer.sh(f"sed -i 's|^baseurl=.*|baseurl={needy}|' /etc/zypp/repos.d/rocm.repo; zypper -n ref")
    assert exit_code(layer, script.replace("perl/15.6", "perl/gone"))
    assert not perl.exists()
    layer.sh(script)
    assert "perl-URI-Encode" in layer.sh(LISTING).split()


def test_leap_is_not_added_to_a_sles_that_has_the_package(machine):
    layer = machine("opensuse-leap-15.6")  # its base repository stands for a subscription's
    layer.sh("\n".join(install_commands(VENDORS["sles-15.7"].distro, ["newer-gcc"], sudo=False)))
    assert "gcc13-c++" in layer.sh(LISTING).split()
    assert [path.name for path in (layer.root / "etc/zypp/repos.d").iterdir()] == ["base.repo"]


def exit_code(layer, command):
    with RootfsRunner(layer.root, writable=True, network=True) as runner:
        return runner.run(["sh", "-c", command]).returncode


def test_zypper_s_exit_codes(machine, repositories):
    layer, sles = machine("sles-16.0"), VENDORS["sles-16.0"]
    (install,) = install_commands(sles.distro, ["cmake"], sudo=False)
    step = repositories.redirect(script(recipe_for(sles).steps[0]))
    assert exit_code(layer, f"{install} absent") == 104
    assert not succeeded(install, 104)
    with dead_port() as port:
        layer.sh(f"zypper -n addrepo http://127.0.0.1:{port}/ gone")
        assert exit_code(layer, install) == 106
        assert succeeded(install, 106)
        assert "cmake" in layer.sh(LISTING).split()
        assert exit_code(layer, step.replace(" cmake ", " absent ")) == 1
        assert exit_code(layer, step) == 0


@pytest.mark.parametrize("name", ["sles-15.7", "almalinux-9", "ubuntu-24.04"])
def test_what_amd_did_not_sign_is_refused(machine, repositories, name):
    layer = machine(name)
    commands = install_commands(VENDORS[name].distro, ["hip"], sudo=False)
    forged = repositories.folder / f"forged-{name}"
    shutil.copytree(repositories.folder / "repo.radeon.com", forged)
    repositories.strip_signatures(forged)
    redirected = (
        c.replace("https://repo.radeon.com", f"{repositories.url}/{forged.name}") for c in commands
    )
    codes = [exit_code(layer, repositories.redirect(command)) for command in redirected]
    assert not succeeded(commands[-1], codes[-1])
    assert "hip-dev" not in layer.sh(LISTING)


@pytest.fixture(scope="module", params=["podman", "docker"])
def engine(request):
    with private_engine(request.param) as started:
        started.import_root(tools_root(), "localhost/tools:1")
        yield started


def stand_in(engine, repositories, folder, name):
    """An image that has that distro's repositories, in place of the one from its registry."""
    lines = ["set -e", *filter(None, map(str.strip, repositories.base_script(name).splitlines()))]
    (folder / "base").mkdir()
    (folder / "base/Dockerfile").write_text(f"FROM localhost/tools:1\nRUN {'; '.join(lines)}\n")
    image = f"localhost/base:{name}"
    engine.command("build", "--network=host", f"--tag={image}", folder / "base")
    return image


def write_config(folder, name, **keys):
    def value(item):
        if isinstance(item, dict):
            return (
                "{" + ", ".join(f"{json.dumps(k)} = {json.dumps(v)}" for k, v in item.items()) + "}"
            )
        return json.dumps(item)

    lines = [f'[env."{name}"]', *(f"{key} = {value(item)}" for key, item in keys.items())]
    (folder / "rocm-ci.toml").write_text("\n".join(lines))


def product(engine, folder, *words, **variables):
    variables = {**engine.variables, "ROCM_CI_CACHE": folder / "cache", **variables}
    return rocm_ci("env", *words, env=variables, cwd=folder)


@pytest.mark.parametrize("name", BUILT)
def test_every_containerfile_builds(engine, repositories, tmp_path, name):
    if engine.name == "docker" and name not in ("sles-15.7", "rhel-8", "ubuntu-24.04"):
        pytest.skip("podman builds them all, and Docker one for each package manager")
    image = stand_in(engine, repositories, tmp_path, name)
    write_config(tmp_path, name, image=image, mirrors=repositories.mirrors)
    ran = product(engine, tmp_path, "shell", name, "--engine", engine.name, "-c", LISTING)
    assert ran.code == 0, ran.err
    expected = resolve(BUILT[name].profile, ["cmake", "hip-compiler"], {}).packages
    assert set(expected) <= set(ran.out.split())


def test_secrets_reach_the_build_and_neither_a_layer_nor_the_log(engine, repositories, tmp_path):
    if engine.name == "docker" and not shutil.which("docker-buildx"):
        pytest.skip("docker-buildx is not installed")
    (tmp_path / "scc").write_text("username=SCC_user\npassword=swordfish-1\n")
    write_config(
        tmp_path,
        "sles-16.0",
        image=stand_in(engine, repositories, tmp_path, "sles-16.0"),
        mirrors=repositories.mirrors,
        secrets={"SCCcredentials": "scc", "keys/amd": "env:AMD_PASS"},
        run=[
            "cd /run/secrets # a comment\ncat SCCcredentials keys/amd\nwc -c < keys/amd > /length"
        ],
    )
    how = {"AMD_PASS": "swordfish-22", "https_proxy": "http://me:swordfish-3@127.0.0.1"}
    built = product(engine, tmp_path, "build", "sles-16.0", "--engine", engine.name, **how)
    assert built.code == 0, built.err
    log = (tmp_path / "cache/logs/sles-16.0.log").read_text()
    assert "***" in log
    assert "swordfish" not in built.err + log
    image = built.out.split()[-1]
    engine.command("save", "--output", tmp_path / "image.tar", image)
    assert b"swordfish-" not in (tmp_path / "image.tar").read_bytes()
    ran = product(
        engine, tmp_path, "shell", "sles-16.0", "--engine", engine.name, "-c", "cat /length"
    )
    assert ran.out.strip() == "12"


def test_a_failed_build_leaves_no_image_and_prune_removes_an_outdated_one(
    engine, repositories, tmp_path
):
    def build(**keys):
        write_config(tmp_path, "mine", extends="fedora", image=image, **keys)
        return product(engine, tmp_path, "build", "mine", "--engine", engine.name)

    def ours():
        names = engine.command("images", "--format={{.Repository}}:{{.Tag}}").split()
        return {name for name in names if "rocm-build-doctor" in name}

    image, before = stand_in(engine, repositories, tmp_path, "fedora"), ours()
    failed = build(install=["absent"])
    assert failed.code == 3
    assert "absent" in failed.err.partition("error: cannot build mine")[2]
    assert (ours(), engine.containers()) == (before, [])
    old, new = (build(run=[command]).out.split()[-1] for command in ("touch /old", "touch /new"))
    assert {old, new} <= ours()
    assert product(engine, tmp_path, "prune").code == 0
    assert ours() == {new}
    product(engine, tmp_path, "prune", "mine")
    assert not ours()
    assert engine.command("image", "inspect", image)


def test_an_unreachable_registry_is_infrastructure(engine, tmp_path):
    with dead_port() as port:
        write_config(tmp_path, "sles-15.7", mirrors={"registry.suse.com": f"127.0.0.1:{port}"})
        ran = product(engine, tmp_path, "build", "sles-15.7", "--engine", engine.name)
    assert ran.code == 3
    assert f"cannot pull 127.0.0.1:{port}/bci/bci-base:15.7" in ran.err
    assert "connection refused" in ran.err.partition("cannot pull")[2]
