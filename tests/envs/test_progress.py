"""Following a package manager's output."""

import pytest

from envs.build.package_progress import PackageCount

APT = """0 upgraded, 3 newly installed, 0 to remove and 0 not upgraded.
Get:1 http://deb.example/debian trixie/main amd64 libuv1t64 amd64 1.50.0-2 [154 kB]
Get:2 http://deb.example/debian trixie/main amd64 cmake amd64 3.31.6-2 [12.2 MB]
"""


@pytest.mark.parametrize(
    ("output", "status"),
    [
        (APT, "downloading package 2 of 3"),
        (f"{APT}Unpacking cmake (3.31.6-2) ...\n", "unpacking package 1 of 3"),
        (
            f"{APT}#7 12.5 Setting up a (1) ...\n#7 12.6 Setting up b (1) ...",
            "installing package 2 of 3",
        ),
        (
            "Retrieving: gcc13-13.2-1.x86_64 (Main) (12/200),  20.1 MiB",
            "downloading package 12 of 200",
        ),
        ("( 7/200) Installing: cmake-3.28-1.x86_64 [..done]", "installing package 7 of 200"),
        ("(3/90): make-4.3-8.el9.x86_64.rpm   2.1 MB/s | 530 kB", "downloading package 3 of 90"),
        ("  Installing       : make-1:4.3-8.el9.x86_64       41/90", "installing package 41 of 90"),
    ],
)
def test_each_package_manager_is_followed(output, status):
    count = PackageCount()
    count.read(output)
    assert str(count) == status
