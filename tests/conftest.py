import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from tests.support.machines import clear_gpu_variables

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

for name in ("CI", "JENKINS_URL"):
    os.environ.pop(name, None)

# A background job starts with Ctrl-C ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _no_gpu_variables(monkeypatch):
    clear_gpu_variables(monkeypatch)
