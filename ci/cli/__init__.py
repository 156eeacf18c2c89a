"""The `rocm-ci` command, with one module for each subcommand."""

from envs.support.commandline import CommandLine

COMMAND_LINE = CommandLine(
    "rocm-ci",
    __name__,
    {
        "plan": "list the cells of the matrix",
        "run": "build them",
        "report": "merge results from several machines",
        "compare": "say which failures are new",
        "bisect": "find the commit that brought in a failure",
        "env": "list, show, build, enter or prune environments",
        "init": "write a starting rocm-ci.toml and Jenkinsfile",
    },
    about="Build MIOpen, Composable Kernel or any HIP project across distros and GPU targets.\n"
    "Exit 0: every cell passed. 1: one failed or was blocked. 2: bad usage.\n"
    "3: only infrastructure kept cells from passing.",
    examples="""
rocm-ci run --project canary
rocm-ci plan --source ~/rocm-libraries
rocm-ci run --source ~/MIOpen --env sles-15.7 --gpu-targets gfx90a --base origin/develop
rocm-ci run --help
""",
)

main = COMMAND_LINE.main
