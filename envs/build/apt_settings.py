"""The host's apt settings that a new Debian root filesystem needs to reach the same archive."""

import re
from pathlib import Path

import distro

from envs.runners.passthrough import host_proxies
from envs.support.process import run_on_host

_PASSED_ON = re.compile(
    r"Acquire::(Check-Valid-Until|Check-Date|Max-FutureTime|Retries|ForceIPv[46]"
    r"|https?::(Timeout|Pipeline-Depth)) \"[\w-]*\";",
    re.IGNORECASE,
)


def _output(*argv: str) -> list[str]:
    return run_on_host(argv, timeout=60).stdout.splitlines()


def archive_options() -> list[str]:
    return list(filter(_PASSED_ON.fullmatch, _output("apt-config", "dump")))


def proxies() -> dict[str, str]:
    """apt's proxies, as variables: a file would keep a proxy's password in the image."""
    settings = "\n".join(_output("apt-config", "dump"))
    found = re.findall(r'(?im)^Acquire::(https?)::Proxy "(\w+://.+)";$', settings)
    return host_proxies() | {f"{scheme.lower()}_proxy": address for scheme, address in found}


def debian_mirror() -> str | None:
    """Where this machine gets Debian from, if it runs Debian."""
    if distro.id() != "debian":
        return None
    suites = (distro.codename(), "stable", "oldstable", "testing", "unstable", "sid")
    fields = "$(RELEASE) $(COMPONENT) $(REPO_URI)"
    lines = _output("apt-get", "indextargets", "--no-release-info", "--format", fields)
    sources = [words for words in map(str.split, lines) if len(words) == 3]
    addresses = [
        _first_listed(at) for suite, part, at in sources if suite in suites and part == "main"
    ]
    web = [address.rstrip("/") for address in addresses if address.startswith("http")]
    # Other vendors also call a suite "stable", but their path is rarely /debian.
    return next((at for at in web if "debian" in at.rpartition("/")[2]), web[0] if web else None)


def _first_listed(address: str) -> str:
    """Cloud images name a file of mirrors instead of a mirror."""
    if not address.startswith("mirror+file:"):
        return address
    try:
        listed = Path(address.removeprefix("mirror+file:").rstrip("/")).read_text().split()
    except OSError:
        return ""
    return next((word for word in listed if word.startswith("http")), "")
