"""Making foreign text safe to show: no secrets and no control codes."""

import os
import re
from functools import cache

MASK = "***"
_SECRET_NAME = r"(?:TOKEN|SECRET|PASSWORD|PASSWD|API_?KEY|ACCESS_?KEY|CREDENTIALS?|REGCODE)"
_SECRET_FORMS = (
    r"(://)[^/\s@]{1,300}(?=@)",
    r"(?i)(authorization: *(?:basic|bearer|token) +)[^\s'\"]+",
    r"(?i)([?&](?:[\w-]{0,30}(?:token|signature|credential|key)|sig|auth)=)[^\s&'\"]+",
    rf"(?i)({_SECRET_NAME}(?:_\w{{1,30}})?=)(?:\"[^\"\n]*\"|'[^'\n]*'|[^\s&'\"]+)",
    rf"(?i)({_SECRET_NAME}\": *\")[^\"\n]+",
    r"(?i)(--(?:password|token|regcode|api-key) +)[^\s-]\S*",
    r"(\blogin\b[^\n]{0,80} -p +|\bcurl\b[^\n]{0,200} (?:-u|--user) +|SUSEConnect +-r +)\S+",
    r"()\b(?:gh[pousr]_|github_pat_|glpat-|hf_|xox[abp]-|dckr_pat_|pypi-AgE)[\w-]{16,}",
    r"()\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    r"()\beyJ[\w-]{8,2000}\.[\w-]{8,4000}\.[\w-]{8,}",
)
_CONTROL = (
    r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)"
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
# Every form above holds one of these, which spares most text the patterns.
_HINTS = (
    *("://", "auth", "token", "secret", "passw", "key", "credential", "regcode", "sig"),
    *("login", "curl", "suseconnect", "_pat_", "glpat-", "hf_", "xox", "pypi-", "eyj"),
    *("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "akia", "asia"),
)


def is_secret_name(variable: str) -> bool:
    return re.search(rf"{_SECRET_NAME}(?:_|$)|_PSW$", variable.upper()) is not None


@cache
def _secret_values() -> tuple[str, ...]:
    long_values = {name: value for name, value in os.environ.items() if len(value) >= 8}
    return tuple(
        value
        for name, value in long_values.items()
        if not value.startswith("/") and is_secret_name(name)
    )


def redact(text: str) -> str:
    """Mask credentials in URLs, headers and assignments, and this process's secret variables."""
    for value in _secret_values():
        text = text.replace(value, MASK)
    folded = text.lower()
    if any(hint in folded for hint in _HINTS):
        for form in _SECRET_FORMS:
            text = re.sub(form, rf"\1{MASK}", text)
    return text


def printable(text: str) -> str:
    """Drop what a terminal would obey and what XML forbids. Tabs and newlines stay."""
    return text if text.isprintable() else re.sub(_CONTROL, "", text)


def safe(text: str) -> str:
    return redact(printable(text))
