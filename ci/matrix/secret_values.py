"""Finding the secrets among a run's settings, so that they are masked wherever they turn up."""

import os

from ci.matrix.settings import Settings
from envs.support.redaction import note_secrets


def mask_secrets_of(settings: Settings) -> None:
    """For an untrusted change, `raw` is the base's file. Its own could blank out errors."""
    # These variables are passed to builds, and can be URLs with a password.
    urls = {n: v for n, v in os.environ.items() if "CCACHE_" in n or n.lower().endswith("_proxy")}
    _note("", [urls, settings.source.location, settings.defines, settings.config.raw])


def _note(name: str, value: object) -> None:
    if isinstance(value, list):
        for item in value:
            _note(name, item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key.lower() != "secrets":  # that table names files and variables
                _note(key, item)
    elif isinstance(value, str | int):
        note_secrets(name, str(value))
