"""Identifying a distro, and finding the data file that describes it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from envs.catalog.profiles import load_data, load_profile, profile_names
from envs.support.errors import unknown
from envs.support.versions import version_of

_RELEASE = re.compile(r"(?P<id>.+?)(?:[-: ]?(?P<version>\d[\d.]*|sid))?")
# What a bare name most likely means, where that is not the newest release.
_USUAL_RELEASE = {"debian": "13", "opensuse-leap": "15.6", "almalinux": "9"}
_USUAL_RELEASE |= {"ubuntu": "24.04", "rhel": "9", "sles": "15.7"}
_NICKNAMES = {"alma": "almalinux", "leap": "opensuse-leap", "tumbleweed": "opensuse-tumbleweed"}
_NICKNAMES |= {"suse": "sles", "redhat": "rhel", "el": "rhel", "archlinux": "arch"}


@dataclass(frozen=True)
class Distro:
    id: str
    version: str
    manager: str | None
    profile: str | None = None
    """The file in data/distros with its package names."""
    exact: bool = True
    """False if the file is for a related distro or release, whose repositories may not fit."""

    @property
    def name(self) -> str:
        return f"{self.id}-{self.version}" if self.version else self.id


def identify(os_release_text: str) -> Distro:
    pairs = re.findall(r"^\s*(\w+)=(.*)$", os_release_text, re.MULTILINE)
    fields = {name: value.strip().strip("\"'") for name, value in pairs}
    distro_id, version = fields.get("ID", "linux").lower(), fields.get("VERSION_ID", "")
    if distro_id == "debian" and not version and "sid" in fields.get("PRETTY_NAME", ""):
        version = "sid"
    like = fields.get("ID_LIKE", "").lower().split()
    return _match_profile(distro_id, version, like, fields.get("UBUNTU_CODENAME"))


def host_distro() -> Distro:
    import distro

    return _match_profile(distro.id(), distro.version(), distro.like().split())


def named(name: str) -> Distro:
    """The distro that a user means by "sles-15.7", "sles15sp7", "rhel-9" or "ubuntu"."""
    typed = re.sub(r"[- ]?sp(\d)$", r".\1", name.strip().lower())
    if match := _RELEASE.fullmatch(typed):
        distro_id = _NICKNAMES.get(match["id"], match["id"])
        version = match["version"] or _usual_release(distro_id)
        found = _match_profile(distro_id, version)
        if found.profile and distro_id not in ("common", "deb"):
            return found
    concrete = (name for name in profile_names() if "image" in load_profile(name))
    raise unknown("distro", name, {*concrete, "arch", "debian", "rhel", "sles", "ubuntu"})


def _usual_release(distro_id: str) -> str:
    return _USUAL_RELEASE.get(load_data("aliases").get(distro_id, distro_id), "")


def _match_profile(
    distro_id: str, version: str, like: Sequence[str] = (), codename: str | None = None
) -> Distro:
    aliases = load_data("aliases")
    for relative in (distro_id, *like):
        family = aliases.get(relative, relative)
        # A derivative numbers its releases in its own way, except among the rebuilds of RHEL.
        comparable = relative == distro_id or family in ("rhel", "almalinux")
        profile, exact = _release(family, version if comparable else "", codename)
        if profile:
            return Distro(distro_id, version, load_profile(profile).get("manager"), profile, exact)
    return Distro(distro_id, version, None, exact=False)


def _release(family: str, version: str, codename: str | None) -> tuple[str | None, bool]:
    """The family's data file that is closest to this release, and whether it matches exactly."""
    matches = filter(None, map(_RELEASE.fullmatch, profile_names()))
    releases = {m["version"]: m.string for m in matches if m["id"] == family and m["version"]}
    if not releases:
        return (family if family in profile_names() else None), True
    for wanted in (version, version.partition(".")[0]):
        if wanted in releases:
            return releases[wanted], True
    for profile in releases.values() if codename else ():
        if load_profile(profile).get("amd", {}).get("codename") == codename:
            return profile, True
    target = version_of(version or _usual_release(family))
    numbered = sorted((release for release in releases if release[0].isdigit()), key=version_of)
    same_major = [release for release in numbered if version_of(release).major == target.major]
    candidates = same_major or numbered
    earlier = [r for r in candidates if not target.minor or version_of(r) <= target]
    closest = earlier[-1] if earlier else candidates[0]
    # Some releases are named by their major version alone: "sles-15" means its latest.
    return releases[closest], bool(same_major) and version == str(target.major)
