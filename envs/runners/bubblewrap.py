"""Running programs in a root filesystem with bubblewrap: no daemon, and no need for root."""

import contextlib
import os
import posixpath
import stat
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cache, cached_property
from pathlib import Path

from envs.runners.base import THROUGH_SHELL, Mount, Runner, Variables, with_variables
from envs.runners.filetree import FileTree, is_within
from envs.runners.host_programs import require_program
from envs.runners.isolated import IsolatedRunner
from envs.runners.passthrough import SYSTEM_PATH, arrange_mounts, clean_variables, gpu_devices
from envs.support.errors import InfrastructureError, UsageError
from envs.support.paths import make_scratch, remove_tree
from envs.support.process import Launch, run_on_host

_NAME_SERVICE = ("/etc/resolv.conf", "/etc/hosts")
# These would act on bwrap itself, or be dropped from a setuid one.
_LOADER_VARIABLES = ("LD_", "TMPDIR", "GCONV_PATH")
# What root needs to read a checkout of another user, and to unpack archives.
_KEPT = ("CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_CHOWN")
_NO_NAMESPACES = (
    "It needs unprivileged user namespaces. Ask an administrator to set user.max_user_namespaces "
    "above 0 (Ubuntu 24.04: kernel.apparmor_restrict_unprivileged_userns=0). In a container, "
    "start that with --privileged. Or use another --engine, or --env host."
)


@cache
def bubblewrap() -> str:
    """The path of bwrap, once it has shown that it can make a sandbox on this machine."""
    program = require_program("bwrap", "bubblewrap")
    sandbox = ["--unshare-pid", "--unshare-net", "--ro-bind", "/", "/", "--proc", "/proc"]
    done = run_on_host([program, *sandbox, "/bin/sh", "-c", ":"], timeout=60)
    if not done.ok:
        raise InfrastructureError(
            f"bubblewrap cannot start a sandbox ({done.stderr.strip()}). {_NO_NAMESPACES}"
        )
    return program


@dataclass(eq=False, repr=False)
class RootfsRunner(IsolatedRunner):
    """A root filesystem, read-only unless `writable`, in which case programs run as its root."""

    root: Path
    _: KW_ONLY
    writable: bool = False
    overlay: bool = False
    """Each command runs as root on a writable layer in memory, which ends with it."""

    def _open(self) -> None:
        self.label = self.label or str(self.root)
        self.root = Path(self.root).resolve()
        self._bare = FileTree(str(self.root))
        if not self._bare.exists("/bin/sh"):
            raise UsageError(f"{self.root} is not a root filesystem: it has no /bin/sh")
        self._program = bubblewrap()
        self.is_root = self.writable or self.overlay or os.geteuid() == 0
        self._binds = self._plan_binds(arrange_mounts(self.mounts))
        self.environ = self._variables_inside()
        self._files = FileTree(
            str(self.root), {"/proc": "/proc"} | {at: str(m.path) for at, m in self._binds.items()}
        )
        self._new_mount_points = [
            at for at in self._mount_points_and_parents() if not self._bare.exists(at)
        ]
        for at in self._new_mount_points if self.writable else ():  # bwrap leaves them in the root
            self.held.callback(_remove_if_empty, self._bare, at)

    def disposable(self, mounts: Sequence[Mount]) -> Runner | None:
        runner = self._reopen(mounts=mounts, variables=self.variables, overlay=True)
        if runner.shell(":").ok:  # it takes bubblewrap 0.11 and Linux 5.11
            return runner
        runner.close()
        return None

    def _plan_binds(self, mounts: Sequence[Mount]) -> dict[str, Mount]:
        """Each mount by its path inside the sandbox, parents first."""
        tmp_works = _is_writable_folder(self._bare.locate("/tmp"))
        # A mount under /tmp would make a missing /tmp appear.
        self._scratch = make_scratch(avoid=None if tmp_works else "/tmp")
        own = self._scratch / ".sandbox"
        (own / "home").mkdir(parents=True)
        # Without a range of user ids, apt cannot drop to its download user.
        (own / "apt.conf").write_text('APT::Sandbox::User "root";\n')
        # The kernel is the host's, and /boot holds its configuration.
        shared = ["/sys", *(() if self.writable else ("/boot",))]
        shared += _NAME_SERVICE if self.network else ()
        binds = {path: Mount(Path(path).resolve()) for path in shared if os.path.exists(path)}
        if tmp_works and not self.writable:
            # Not inside another writable mount, where a build could swap it for a link to the
            # host's files, which the next command would get as its /tmp.
            private = make_scratch()
            self.held.callback(remove_tree, private)
            (private / "tmp").mkdir()
            (private / "tmp").chmod(0o1777)
            binds["/tmp"] = Mount(private / "tmp", writable=True)
        for mount in (*mounts, Mount(self._scratch, writable=True)):
            binds[str(mount.path)] = Mount(mount.path.resolve(), mount.writable)
        return dict(sorted((self._bare.realpath(at), mount) for at, mount in binds.items()))

    def _mount_points_and_parents(self) -> list[str]:
        """Paths that have to exist in the root itself. Those inside another mount do not."""
        points = {"/dev", "/proc", *self._binds}
        outermost = [at for at in points if not any(is_within(at, o) for o in points - {at})]
        return sorted({str(path) for at in outermost for path in (at, *Path(at).parents)})

    def _variables_inside(self) -> Mapping[str, str]:
        own = self.scratch / ".sandbox"
        clean = clean_variables(own / "home", network=self.network, gpu=self.gpu)
        if self.writable:
            clean |= {"DEBIAN_FRONTEND": "noninteractive", "APT_CONFIG": str(own / "apt.conf")}
        return with_variables({"PATH": SYSTEM_PATH, **clean}, self.variables)

    def launch(self, argv: Sequence[str], variables: Variables, cwd: str | None) -> Launch:
        environ = with_variables(self.environ, variables)
        words = [self._program, *self._sandbox_options, "--chdir", cwd or "/"]
        for name in [name for name in environ if name.startswith(_LOADER_VARIABLES)]:
            words += ["--setenv", name, environ.pop(name)]
        return Launch([*words, "--", *THROUGH_SHELL, *argv], environ)

    @cached_property
    def _sandbox_options(self) -> list[str]:
        words = ["--die-with-parent", "--unshare-pid", "--unshare-ipc"]
        if not self.writable and not os.geteuid():
            # bwrap leaves root its capabilities, with which it could make any mount writable.
            words += ["--cap-drop", "ALL", *(w for name in _KEPT for w in ("--cap-add", name))]
        words += [] if self.network else ["--unshare-net"]
        is_changeable = self.writable or self.overlay
        rebuilt = [] if is_changeable else self._folders_lacking_a_mount_point()
        if is_changeable and os.geteuid():
            words += ["--unshare-user", "--uid", "0", "--gid", "0"]
        if self.overlay:
            words += ["--overlay-src", str(self.root), "--tmp-overlay", "/"]
        elif self.writable:
            words += ["--bind", str(self.root), "/"]
        elif "/" not in rebuilt:
            words += ["--ro-bind", str(self.root), "/"]
        for folder in rebuilt:
            words += self._rebuild_on_tmpfs(folder)
        words += ["--dev", "/dev", "--proc", "/proc"]
        for device in gpu_devices() if self.gpu else ():
            words += ["--dev-bind", device, device]
        for at, mount in self._binds.items():
            words += ["--bind-try" if mount.writable else "--ro-bind-try", str(mount.path), at]
        return words + [word for folder in rebuilt for word in ("--remount-ro", folder)]

    def _folders_lacking_a_mount_point(self) -> list[str]:
        parents = {posixpath.dirname(at) for at in self._new_mount_points}
        return sorted(parents.difference(self._new_mount_points))

    def _rebuild_on_tmpfs(self, folder: str) -> Iterator[str]:
        """Rebuild a read-only directory on a tmpfs, entry by entry, so that it can take a mount."""
        if folder != "/":
            yield from ("--tmpfs", folder)
        for entry in os.scandir(self._bare.locate(folder)):
            at = posixpath.join(folder, entry.name)
            if entry.is_symlink():
                yield from ("--symlink", os.readlink(entry.path), at)
            elif at not in ("/dev", "/proc", *self._binds):
                yield from ("--ro-bind", entry.path, at)


def _is_writable_folder(path: str) -> bool:
    """Go by the mode, since the volume that holds it may be mounted read-only."""
    if not os.path.isdir(path):
        return False
    status = os.stat(path)
    return bool(status.st_mode & (stat.S_IWUSR if status.st_uid == os.geteuid() else stat.S_IWOTH))


def _remove_if_empty(root: FileTree, inside: str) -> None:
    path = Path(root.locate(inside))
    with contextlib.suppress(OSError):
        if path.is_dir():
            path.rmdir()
        elif path.stat().st_size == 0:
            path.unlink()
