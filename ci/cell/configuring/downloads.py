"""Fetching what a tree downloads while it configures, outside the cell, which has no network."""

from __future__ import annotations

import hashlib
import shutil
from pathlib import Path

from ci.cache import store
from ci.cell.context.job import Job
from ci.source.base_downloads import is_declared
from ci.source.base_files import BaseFiles
from ci.source.history import repository_of
from doctor.checkout import Checkout
from doctor.cmake.transcript import Download
from envs.support.errors import InfrastructureError, UsageError
from envs.support.paths import erase, write_atomically

_SECONDS_WITHOUT_DATA = 60


def hand_in(job: Job, tree: Checkout, download: Download, destination: Path) -> Path:
    """Returns a copy that the build may write to. A ProductError says why there is none."""
    if download.detail("PATCH_COMMAND"):
        raise UsageError("CMake does not apply its PATCH_COMMAND to a local copy")
    if job.change_id and not _is_declared_by_the_base(job, tree, download):
        raise UsageError("the base does not download it, so a change needs --trust-config for it")
    erase(destination)
    if repository := download.detail("GIT_REPOSITORY"):
        clone = job.sources.clone(repository, download.detail("GIT_TAG") or None, ())
        return shutil.copytree(clone, destination, symlinks=True)
    destination.mkdir(parents=True)
    algorithm, _, wanted = download.detail("URL_HASH").lower().partition("=")
    if md5 := download.detail("URL_MD5"):
        algorithm, wanted = "md5", md5.lower()
    fetched = fetched_archive(download.address, algorithm, wanted)
    archive = shutil.copy(fetched, destination.with_suffix(".archive"))
    # Unpacked inside the cell, so that a hostile archive can do no more than the build can.
    if not job.run(["cmake", "-E", "tar", "xf", archive], cwd=destination).ok:
        raise UsageError("it is not an archive that CMake can unpack")
    return single_top(destination)


def single_top(unpacked: Path) -> Path:
    """FetchContent and cget both drop an archive's top directory, if that is all it has."""
    top, *others = [*unpacked.iterdir()] or [unpacked]
    return top if top.is_dir() and not top.is_symlink() and not others else unpacked


def _is_declared_by_the_base(job: Job, tree: Checkout, download: Download) -> bool:
    base = job.change.base if job.change else None
    if base and not base.holds(tree.root):  # such as the CK of a chain
        if any(name.endswith("requirements.txt") for name in job.changed_files):
            return False  # the change may have chosen this tree's commit
        repository = repository_of(tree.root)
        base = BaseFiles(repository, str(repository.commit("HEAD")))
    return bool(base and is_declared(base, download.address, download.detail("GIT_TAG")))


def fetched_archive(address: str, algorithm: str, wanted: str) -> Path:
    """`wanted` is its checksum, or empty."""
    import urllib.request

    path = store.area("downloads") / store.digest(address, wanted)
    if path.exists():
        return path
    url = Path(address).as_uri() if address.startswith("/") else address
    try:
        with urllib.request.urlopen(url, timeout=_SECONDS_WITHOUT_DATA) as response:
            content = response.read()
        if wanted and hashlib.new(algorithm, content).hexdigest() != wanted:
            raise UsageError(f"{address} does not have the declared {algorithm} checksum")
    except (OSError, ValueError) as error:
        raise InfrastructureError(f"cannot fetch {address}: {error}") from None
    write_atomically(path, content)
    return path
