#!/bin/sh
# Installs rocm-build-doctor on this agent if it is needed, and runs one action of a step.
# The script is constant: every value arrives in a variable, so the shell never runs one as code.
# Exit 2: the step's parameters are wrong. 3: the agent is at fault.
set -u
tool=${ROCM_STEP_TOOL:-${ROCM_CI_TOOL:-}}
python=${ROCM_STEP_PYTHON:-python3}
venv=$ROCM_STEP_HOME/venv

stop() {
    echo "error: $2" >&2
    exit "$1"
}

use_installed() {
    if [ -z "${ROCM_STEP_PYTHON:-}" ] && command=$(command -v rocm-ci); then
        beside=$(dirname "$(readlink -f "$command")")/python
        if [ -x "$beside" ]; then python=$beside; fi
    fi
    "$python" -I -c 'import ci.jenkins' 2>/dev/null ||
        stop 2 "rocm-build-doctor is not on this agent. Pass tool: 'git+URL', or set ROCM_CI_TOOL."
}

add_library_version() {
    case $tool in
    git+*)
        address=${tool#*://}
        case ${address#*/} in *@*) return ;; esac
        [ -n "${ROCM_STEP_VERSION:-}" ] || stop 2 "tool names no version. End it with @REF."
        case $tool in
        *'#'*) tool="${tool%%#*}@$ROCM_STEP_VERSION#${tool#*#}" ;;
        *) tool=$tool@$ROCM_STEP_VERSION ;;
        esac
        ;;
    */*) ;;
    # This project is on no package index, so a package with its name would be someone else's code.
    *) stop 2 "tool must be a URL or a path, not the name of a package." ;;
    esac
}

install() {
    # A branch or a folder may have changed since the last build. A commit or a release has not.
    key="$python $tool"
    printf '%s\n' "$tool" | grep -Eq '@([0-9a-f]{40}|v[0-9]+(\.[0-9]+){2})$' || key="$key ${BUILD_TAG:-}"
    stamp=$venv/$(printf '%s' "$key" | sha256sum | cut -c1-32)
    if [ ! -e "$stamp" ]; then
        "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))' ||
            stop 3 "$python is not Python 3.10 or newer. Pass python: 'python3.11'."
        "$python" -I -m venv --clear "$venv" || stop 3 "$python cannot make a virtual environment."
        "$venv/bin/python" -I -m pip install --quiet --disable-pip-version-check -- "$tool" ||
            stop 3 "pip could not install rocm-build-doctor."
        : >"$stamp"
    fi
    python=$venv/bin/python
}

if [ -z "$tool" ]; then
    use_installed
else
    add_library_version
    mkdir -p "$ROCM_STEP_HOME" || exit 3
    { flock 9; install; } 9>"$ROCM_STEP_HOME/lock" # parallel branches may share a workspace
fi
mkdir -p "$ROCM_STEP_FOLDER" && rm -f "$ROCM_STEP_FOLDER/answer.tsv" || exit 3
# -I keeps Python from importing a folder called ci in the checkout.
exec "$python" -I -u -X utf8 -m ci.jenkins "$ROCM_STEP_ACTION"
