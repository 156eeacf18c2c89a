"""Reading TOML and JSON as people save them, with errors that name the file."""

import json
import math
import sys
from pathlib import Path
from typing import Any

from envs.support.errors import UsageError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

MAX_BYTES = 64 << 20
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_bundled(path: Path) -> dict[str, Any]:
    """One of the product's own TOML files."""
    return tomllib.loads(path.read_text(encoding="utf-8"))


def read_text(path: Path) -> str:
    """A user's file in UTF-8, UTF-16 or Windows-1252, with every line ending as a newline."""
    from charset_normalizer import from_bytes

    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    if len(raw) > MAX_BYTES:
        raise UsageError(f"{path}: larger than {MAX_BYTES >> 20} MB, too large for such a file")
    text = from_bytes(raw, cp_isolation=_ENCODINGS, threshold=math.inf).best()
    if text is None:
        raise UsageError(f"{path}: not a text file. Save it as UTF-8.")
    return str(text).replace("\r\n", "\n").replace("\r", "\n")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: not valid TOML: {error}") from None


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: not valid JSON: {error}") from None
