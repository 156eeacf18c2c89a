"""Credentials in a quoted line are masked, and what only resembles one is left readable."""

import pytest

from envs.support.redaction import redact
from tests.support.commands import doctor

SECRET = "s3cr3t-v4lue"
SPELLINGS = [
    f"cmake -DMY_TOKEN:STRING={SECRET} ..",
    f"curl -H 'PRIVATE-TOKEN: {SECRET}'",
    f"> X-Api-Key: {SECRET}",
    f"password: {SECRET}",
    f"KEY = {SECRET}",
    f"aws_secret_access_key = {SECRET}",
    f"{{'token': '{SECRET}'}}",
    f'{{"password": "it\'s {SECRET}"}}',
    f"DB_PASS={SECRET} ./run",
    f"sshpass -p {SECRET} ssh node",
    f"sshpass -v -p'a {SECRET}' ssh node",
    f"https://me:a/{SECRET}@git.example/ck",
    f"https://me:a@{SECRET}@git.example/ck",
    f"https://{SECRET}@git.example/ck",
    f"ssh://me:{SECRET}@git.example/ck",
]


def test_no_spelling_of_a_secret_reaches_the_report():
    lines = [
        f"{n}.cpp:1:1: error: {text}\n1 error generated.\n" for n, text in enumerate(SPELLINGS)
    ]
    ran = doctor("log", "--format", "json", stdin="".join(lines).encode())
    assert SECRET not in ran.out
    quoted = [item["text"] for found in ran.json["findings"] for item in found["evidence"]]
    assert sum("***" in text for text in quoted) == len(SPELLINGS)


@pytest.mark.parametrize(
    "text",
    [
        "git clone ssh://git@git.example/ck.git",
        "git+ssh://builder@git.example:22/ck.git",
        "https://registry.example:5000/rocm/dev@sha256:00ff",
        "docker://ubuntu:22.04@sha256:00ff",
        "https://ci.example:8080/job/ck@2/console",
        "error: unexpected token: }",
        "failed to fetch oauth token: unexpected status",
        "   40 |     auto token = next(stream);",
        "PASS: test_conv",
        "-DCK_USE_FAST_PASS=ON -DBYPASS=cache",
        "gpgkey=https://repo.example/rocm.gpg.key",
    ],
)
def test_what_is_no_secret_stays(text):
    assert redact(text) == text
