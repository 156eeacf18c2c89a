"""The `rocm-doctor` command, with one module for each subcommand."""

from envs.support.commandline import CommandLine

COMMAND_LINE = CommandLine(
    "rocm-doctor",
    __name__,
    {
        "check": "can this machine build the project? (the default)",
        "log": "why did this build or run fail?",
        "fix": "print the one plan that fixes all findings, or apply it",
        "inspect": "which targets does a binary hold, and will it load here?",
        "explain": "say what a cause means, or list them all",
        "capture": "save this machine for --sysroot",
        "diff": "show how two saved reports differ",
    },
    about="Find out why MIOpen or Composable Kernel will not build or run, and how to fix it.\n"
    "Exit 0: no error found. 1: at least one. 2: bad usage or unreadable input.",
    examples="""
rocm-doctor --source ~/MIOpen --gpu-targets gfx90a
rocm-doctor log build.log
rocm-doctor fix --project ck --apply
""",
    default="check",
    highest_exit_code=2,
)

main = COMMAND_LINE.main
