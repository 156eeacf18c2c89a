"""Going on by hand from a failed cell."""

import re
import shlex

import pytest

from ci.cli import main


def test_the_report_leads_to_a_shell_where_the_target_fails_again(project, capfd):
    vendored = "target_include_directories(extra PRIVATE ${VENDOR}/include)"
    project.edit({"more.cmake": vendored, "extra.c": "#include <vendor.h>\n#error planted\n"})
    cell = project.cell(status="failed")
    assert cell["failed_targets"] == ["extra"]
    terminal = capfd.readouterr().out
    (command,) = re.findall("Step in: (.*)", terminal)
    for report in (terminal, *map(project.report, ("summary.md", "report.html", "junit.xml"))):
        assert "Build targets that failed: extra" in report
        assert command in report
    assert main([*shlex.split(command)[1:], "--command", "ninja extra"]) == 1
    assert "#error planted" in capfd.readouterr().out

    # The mounts of the last run are there without any flag.
    read_header = f"cat {project.prefix}/include/vendor.h"
    assert main(["env", "shell", cell["id"], "--command", read_header]) == 0


@pytest.mark.slow
def test_a_failed_link_and_a_failed_command_name_their_targets(project):
    targets = "add_executable(tool tool.c)\nadd_custom_target(gate ALL false)"
    project.edit({"more.cmake": targets, "tool.c": "int f(void);\nint main(void) { return f(); }"})
    assert sorted(project.cell(status="failed")["failed_targets"]) == ["gate", "tool"]
