"""Finding the secrets among a run's settings, so that they are masked wherever they turn up."""

from collections.abc import Iterator, Mapping

from ci.matrix.settings import Settings
from envs.support.redaction import note_secrets


def mask_secrets_of(settings: Settings) -> None:
    """An untrusted change's own options are left out: it could use them to blank out errors."""
    config = (
        settings.base_config if settings.change_id and settings.base_config else settings.config
    )
    named = {"source": settings.source.location, **settings.defines}
    for name, value in (*_texts(named), *_texts(config.raw)):
        note_secrets(name, value)


def _texts(table: Mapping[str, object]) -> Iterator[tuple[str, str]]:
    for name, value in table.items():
        if isinstance(value, dict) and name.lower() != "secrets":  # those name files and variables
            yield from _texts(value)
        elif isinstance(value, str | int):
            yield name, str(value)
