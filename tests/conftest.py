import os
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from envs.queries.providers import OFFLINE_VARIABLE
from envs.support.errors import CRASH_LOG_VARIABLE
from tests.support.machines import clear_gpu_variables
from tests.support.plain import Plain

# Property tests draw the same examples on every run, and none of them is timed.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# The commands honour these, so a developer's own would change what the tests see.
for name in ("CC", "CXX", "CXXFLAGS", "LDFLAGS", "CMAKE_PREFIX_PATH", "ROCM_PATH", "FORCE_COLOR"):
    os.environ.pop(name, None)

# These change how the base is fetched and how progress is shown.
for name in ("CI", "JENKINS_URL"):
    os.environ.pop(name, None)

# Without its bytecode, each of the many commands that the tests start takes a second longer.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

# Only the tests of that feature download a distro's index of files.
os.environ[OFFLINE_VARIABLE] = "1"

# A background job starts with Ctrl-C ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _no_gpu_variables(monkeypatch):
    clear_gpu_variables(monkeypatch)


@pytest.fixture(scope="session", autouse=True)
def _crash_log():
    """A crash exits with 2, as a refusal does. So every command, however started, reports here."""
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        Path(folder).chmod(0o777)  # some tests run commands as another user
        patch.setenv(CRASH_LOG_VARIABLE, f"{folder}/crashes")
        yield Path(folder, "crashes")


@pytest.fixture(autouse=True)
def take_crashes(_crash_log):
    """A test that causes a crash on purpose calls this. Any other crash fails the test."""

    def take():
        text = _crash_log.read_text() if _crash_log.exists() else ""
        _crash_log.unlink(missing_ok=True)
        return text

    yield take
    if crashes := take():
        pytest.fail(f"the product crashed:\n{crashes}", pytrace=False)


@pytest.fixture(scope="session")
def _plain(tmp_path_factory):
    return Plain(tmp_path_factory.mktemp("plain"))


@pytest.fixture
def plain(_plain, monkeypatch):
    """A healthy project in plain C. Its cache is shared, so the doctor has already looked."""
    _plain.reset()
    return _plain.enter(monkeypatch)
