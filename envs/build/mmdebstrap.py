"""Making a Debian root filesystem with mmdebstrap, as root or in a user namespace."""

import contextlib
import getpass
import os
import re
import shlex
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from envs.build import apt_settings
from envs.build.logged_commands import Build, BuildFailed
from envs.build.setup_steps import Recipe, script
from envs.runners.host_programs import find_program, require_file, require_program
from envs.runners.passthrough import SYSTEM_PATH, configured_proxies
from envs.support.errors import InfrastructureError
from envs.support.paths import remove_tree
from envs.support.process import run_on_host

KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
# Oldest first. The keyring of each release holds the key that signs the next.
_KEYRING_SUITES = ("bullseye", "bookworm", "trixie")
_UNKNOWN_KEY = re.compile(r"NO_PUBKEY|Missing key|is not signed")
_DPKG_OPTIONS = ("force-unsafe-io", "path-exclude=/usr/share/man/*/*")
_HOST_FILES = '"$1/etc/hosts" "$1/etc/resolv.conf" "$1/etc/hostname"'


def require_tools() -> None:
    require_program("mmdebstrap", "mmdebstrap")
    require_file(KEYRING, "mmdebstrap")
    if os.geteuid() == 0:
        return
    require_program("newuidmap", "uidmap")
    if not _has_subordinate_ids():
        raise InfrastructureError(
            "building a root filesystem without root needs a range of subordinate ids. "
            "An administrator can add one with:\n  sudo usermod --add-subuids 200000-265535 "
            f"--add-subgids 200000-265535 {shlex.quote(getpass.getuser())}"
        )


def is_ready() -> bool:
    """Whether a root filesystem can be built without installing anything."""
    unprivileged = bool(find_program("newuidmap")) and _has_subordinate_ids()
    return bool(find_program("mmdebstrap")) and (os.geteuid() == 0 or unprivileged)


def _has_subordinate_ids() -> bool:
    try:
        owners = {line.partition(":")[0] for line in Path("/etc/subuid").read_text().splitlines()}
        return bool(owners & {getpass.getuser(), str(os.getuid())})
    except (OSError, KeyError):
        return False


class Bootstrap:
    """One run of mmdebstrap for a recipe, with the host's mirror and apt settings."""

    def __init__(self, recipe: Recipe, build: Build) -> None:
        profile = recipe.environment.profile
        self._recipe, self._build, self._keyring = recipe, build, KEYRING
        self._suite = profile["suite"]
        self._mirror = profile.get("mirror") or apt_settings.debian_mirror()
        self._proxies = apt_settings.proxies() | configured_proxies(profile)

    def create(self, root: Path) -> None:
        with _work_folder() as work:
            try:
                self._install(root, work)
            except BuildFailed as failure:
                if not _UNKNOWN_KEY.search(failure.output):
                    raise
                self._renew_keyring(work)
                self._install(root, work)

    def _install(self, root: Path, work: Path) -> None:
        inside = 'chroot "$1" env -u APT_CONFIG -u TMPDIR sh -c'
        hooks = ["upload /etc/hosts /etc/hosts"] if os.path.exists("/etc/hosts") else []
        hooks += [f"{inside} {shlex.quote(script(step))}" for step in self._recipe.steps]
        hooks += [f'for file in {_HOST_FILES}; do rm -f "$file"; : > "$file"; done']
        options = ["--variant=apt", *(f"--dpkgopt={option}" for option in _DPKG_OPTIONS)]
        options += [f"--customize-hook={hook}" for hook in hooks]
        if self._mirror and self._mirror.startswith("https:"):
            options += ["--include=ca-certificates", *_host_authorities()]
        self._mmdebstrap(options, self._suite, root, work)

    def _renew_keyring(self, work: Path) -> None:
        """Fetch newer archive keys release by release, verifying each with the one before."""
        self._build.say("This machine's Debian keys are too old. Fetching newer, signed ones.")
        for suite in _KEYRING_SUITES:
            options = ["--variant=extract", "--include=debian-archive-keyring"]
            try:
                self._mmdebstrap(options, suite, work / suite, work)
            except BuildFailed:
                continue
            # mmdebstrap falls back on the host's keyring unless all of its keys are among these.
            fetched = (work / suite / KEYRING.relative_to("/")).read_bytes()
            keys, self._keyring = self._keyring.read_bytes() + fetched, work / "keys.gpg"
            self._keyring.write_bytes(keys)
            self._keyring.chmod(0o644)

    def _mmdebstrap(self, options: Sequence[str], suite: str, root: Path, work: Path) -> None:
        remove_tree(root)
        # Unpacking an archive makes the user, and not a subordinate id, own the files.
        archive = root.with_suffix(".tar") if os.geteuid() else None
        command = ["mmdebstrap", "--mode=unshare", "--verbose", "--skip=output/dev", *options]
        command += [f"--keyring={self._keyring}"]
        command += [f"--aptopt={option}" for option in apt_settings.archive_options()]
        command += [suite, str(archive or root), *filter(None, [self._mirror])]
        self._build.run(command, {"TMPDIR": str(work), "PATH": SYSTEM_PATH, **self._proxies})
        if archive:
            (root / "dev").mkdir(parents=True)
            self._build.run(["tar", "-xpf", archive, "--exclude=./dev/*", "-C", root])
            archive.unlink()


def _host_authorities() -> list[str]:
    """A company's mirror is often signed by an authority that only its own machines know."""
    folder = "/usr/local/share/ca-certificates"
    if not any(Path(folder).glob("**/*.crt")):
        return []
    return [f'--setup-hook=mkdir -p "$1{folder}"', f"--setup-hook=sync-in {folder} {folder}"]


@contextlib.contextmanager
def _work_folder() -> Iterator[Path]:
    """Subordinate ids cannot enter a private home directory, and /tmp may be too small."""
    work = Path(tempfile.mkdtemp(prefix="rocm-ci-", dir=_shared_temp()))
    try:
        work.chmod(0o755)
        yield work
    finally:
        remove_tree(work)
        if work.exists():  # the files of an interrupted build belong to subordinate ids
            run_on_host(
                ["mmdebstrap", "--unshare-helper", "find", str(work), "-mindepth", "2", "-delete"]
            )
            remove_tree(work)


def _shared_temp() -> str:
    def is_open(folder: Path) -> bool:
        enterable = all(path.stat().st_mode & 0o001 for path in (folder, *folder.parents))
        return enterable and os.access(folder, os.W_OK)

    folders = (Path(name) for name in (os.environ.get("TMPDIR"), "/var/tmp") if name)
    return next((str(f) for f in folders if f.is_absolute() and f.is_dir() and is_open(f)), "/tmp")
