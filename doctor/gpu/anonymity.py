"""Removing user names, host names and serial numbers from a machine's description."""

import contextlib
import os
import pwd
import re
from collections.abc import Mapping

from envs.support.redaction import safe


class Anonymiser:
    """Equal identifiers get equal substitutes, so that a variable still names the same GPU."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        users = [environ.get(name, "") for name in ("USER", "LOGNAME", "SUDO_USER")]
        with contextlib.suppress(KeyError):
            users.append(pwd.getpwuid(os.getuid()).pw_name)
        hosts = [os.uname().nodename, environ.get("HOSTNAME", "")]
        self._names = {
            environ.get("HOME", "").rstrip("/"): "/home/user",
            **{name: "host" for host in hosts for name in (host, host.partition(".")[0])},
            **dict.fromkeys(users, "user"),
        }
        self._serials: dict[str, int] = {}

    def text(self, text: str) -> str:
        """The text without secrets, user and host names and GPU serial numbers."""
        text = re.sub(r"(/home|/Users)/[^/:\s]+", r"\1/user", self.uuids(safe(text)))
        for name in sorted(filter(None, self._names), key=len, reverse=True):
            whole = rf"(?i)(?<![a-z0-9]){re.escape(name)}(?![a-z0-9])"
            text = re.sub(whole, self._names[name], text)
        return text

    def properties(self, text: str) -> str:
        return re.sub(
            r"(?m)^(unique_id|hive_id) +([1-9][0-9]{0,19})$",
            lambda match: f"{match[1]} {self._stand_in(f'{int(match[2]):016x}')}",
            text,
        )

    def uuids(self, text: str) -> str:
        return re.sub(
            r"(?i)GPU-([0-9a-f]+)",
            lambda match: f"GPU-{self._stand_in(match[1].lower()):016x}",
            text,
        )

    def _stand_in(self, serial: str) -> int:
        """A variable may give only the start of a serial number."""
        matches = [number for known, number in self._serials.items() if known.startswith(serial)]
        if len(matches) == 1:
            return matches[0]
        return self._serials.setdefault(serial, len(self._serials) + 1)
