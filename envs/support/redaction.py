"""Removing secrets and control codes from text that comes from outside."""

import os
import re
from functools import cache
from urllib.parse import unquote

MASK = "***"
# Masking a shorter value, such as ON or test, would blank out ordinary words.
_SHORTEST_SECRET = 6
_given_secrets: list[str] = []
_SECRET_WORD = (
    r"(?i:TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|REGCODE"
    r"|(?:API|ACCESS|PRIVATE)[_-]?KEY)"
)
# KEY and PASS are common words, so they count only as the last word of a variable's name.
_SECRET_NAME = rf"(?:{_SECRET_WORD}(?:_\w{{1,30}})?|(?:\b|_)KEY|\bPASS|(?i:_PASS|_PWD|_PSW))"
_QUOTED = r"\"[^\"\n]*\"|'[^'\n]*'"
_NOT_A_SWITCH = r"(?!(?i:on|off|true|false|yes|no|[01])(?![^\s'\"]))"
# In each pattern, group 1 is kept and the rest of the match is masked.
_SECRET_FORMS = (
    # user:password@, where the password may hold / or @. host:8080/ and @sha256: are no login.
    r"(://)[^/\s:'\"]{0,100}:(?!\d{1,5}/)[^\s'\"]{1,300}(?=@(?!sha\d+:)[\w\[])",
    # A token in the place of the user. An ssh URL has only an account name there.
    r"((?<!ssh)://)(?!git@)[^/\s@:]{1,300}(?=@(?!sha\d+:))",
    r"(?i)(authorization: *(?:basic|bearer|token) +)[^\s'\"]+",
    r"(?i)([?&](?:[\w-]{0,30}(?:token|signature|credential|key)|sig|auth)=)[^\s&'\"]+",
    # NAME=v, and CMake's NAME:STRING=v
    rf"({_SECRET_NAME}(?::[A-Z]{{4,13}})?=){_NOT_A_SWITCH}(?:{_QUOTED}|[^\s&'\"]+)",
    # NAME = v, but not quoted source code such as `token = next(it);`
    rf"({_SECRET_NAME} += +){_NOT_A_SWITCH}(?:{_QUOTED}|[^\s;(]+(?!\S))",
    # JSON, or a Python dict
    rf"({_SECRET_NAME}(?:\": *\"|': *'))(?:(?<=\")[^\"\n]+|[^'\n]+)",
    # A header or YAML, but not a sentence such as "unexpected token: }"
    rf"(?im)((?:(?:^[ \t<>-]*|['\"]|\w[_-]){_SECRET_WORD}|password|api-?key): +)"
    rf"(?:{_QUOTED}|[^\s'\"]+)",
    r"(?i)(--(?:password|token|regcode|api-key) +)[^\s-]\S*",
    r"(\blogin\b[^\n]{0,80} -p +|\bcurl\b[^\n]{0,200} (?:-u|--user) +|SUSEConnect +-r +)\S+",
    rf"(\bsshpass +(?:-[^p\s]\S* +)*-p *)(?:{_QUOTED}|\S+)",
    r"()\b(?:gh[pousr]_|github_pat_|glpat-|hf_|xox[abp]-|dckr_pat_|pypi-AgE)[\w-]{16,}",
    r"()\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    r"()\beyJ[\w-]{8,2000}\.[\w-]{8,4000}\.[\w-]{8,}",
)
_CONTROL = (
    r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)"
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
# Every form above holds one of these words. Text without any of them skips the patterns.
_HINTS = (
    *("://", "auth", "token", "secret", "pass", "key", "credential", "regcode", "sig"),
    *("_pwd", "_psw", "login", "curl", "suseconnect"),
    *("_pat_", "glpat-", "hf_", "xox", "pypi-", "eyj"),
    *("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "akia", "asia"),
)


def is_secret_name(variable: str) -> bool:
    return re.search(rf"{_SECRET_WORD}(?:_|$)|_(?:KEY|PASS|PWD|PSW)$", variable.upper()) is not None


@cache
def _secret_values() -> tuple[str, ...]:
    long_values = {name: value for name, value in os.environ.items() if len(value) >= 8}
    return tuple(
        value
        for name, value in long_values.items()
        if not value.startswith("/") and is_secret_name(name)
    )


def note_secrets(value: object, name: str = "") -> None:
    """Remember the secrets in a string, list or dict, so that `redact` masks them from now on."""
    if isinstance(value, list):
        for item in value:
            note_secrets(item, name)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key.lower() != "secrets":  # an environment's table of file and variable names
                note_secrets(item, key)
    elif isinstance(value, str | int):
        _note_text(name, str(value))


def _note_text(name: str, value: str) -> None:
    """From now on, mask `value` if `name` marks it as a secret, and the login of any URL in it."""
    logins = re.findall(r"(?<!ssh)://(?!git@)(?:[^/\s:@]*:(?!\d{1,5}/)(\S+)|([^/\s:@]+))@", value)
    found = [form for login in logins for text in login for form in (text, unquote(text))]
    found += [value, *value.splitlines()] if is_secret_name(name) and value[:1] != "/" else []
    known = {*_given_secrets, *(text for text in found if len(text) >= _SHORTEST_SECRET)}
    _given_secrets[:] = sorted(known, key=len, reverse=True)  # one secret may hold another


def redact(text: str) -> str:
    """Mask credentials in URLs, headers and assignments, and this process's secret variables."""
    for value in (*_given_secrets, *_secret_values()):
        text = text.replace(value, MASK)
    folded = text.lower()
    if any(hint in folded for hint in _HINTS):
        for form in _SECRET_FORMS:
            text = re.sub(form, rf"\1{MASK}", text)
    return text


def printable(text: str) -> str:
    """Drop terminal escape codes and the characters that XML forbids. Tabs and newlines stay."""
    return text if text.isprintable() else re.sub(_CONTROL, "", text)


def safe(text: str) -> str:
    return redact(printable(text))
