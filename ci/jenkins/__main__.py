"""The command that the shared library runs on an agent. Users do not run it themselves."""

import sys
from collections.abc import Callable

from ci.jenkins import doctor_step, matrix_step
from ci.jenkins.handover import Request
from envs.support.commandline import INTERRUPTED
from envs.support.errors import InfrastructureError, ProductError
from envs.support.process import termination_as_interrupt
from envs.support.redaction import safe

ACTIONS: dict[str, Callable[[Request], int]] = {
    "install": lambda _: 0,  # action.sh installs the tool before it starts any action
    "fetch": matrix_step.fetch,
    "plan": matrix_step.plan,
    "cell": matrix_step.run_cell,
    "report": matrix_step.report,
    "doctor": doctor_step.diagnose,
}


def main(action: str) -> int:
    try:
        with termination_as_interrupt():
            return ACTIONS[action](Request.from_environment())
    except KeyboardInterrupt:
        return INTERRUPTED
    except (ProductError, OSError) as error:
        print(f"error: {safe(str(error))}", file=sys.stderr)
        return getattr(error, "exit_code", InfrastructureError.exit_code)


sys.exit(main(sys.argv[1]))
