"""The exit code is the verdict, whether or not anybody reads the output."""

import os
import subprocess
import sys

import pytest

from tests.support.commands import environment


@pytest.mark.parametrize("redirection", ["", ">&- 2>&-"], ids=["unread pipe", "closed"])
@pytest.mark.parametrize(
    ("words", "code"),
    [
        ("doctor --only tmpdir", 0),
        ("doctor --only tmpdir --setenv TMPDIR=/etc/passwd/x", 1),
        ("ci plan --project canary", 0),
    ],
)
def test_the_exit_code_survives(words, code, redirection):
    reader, writer = os.pipe()
    os.close(reader)
    command = ["sh", "-c", f'exec "$0" -m {words} {redirection}', sys.executable]
    with open(writer, "wb") as unread:
        done = subprocess.run(command, stdout=unread, stderr=unread, env=environment())
    assert done.returncode == code
