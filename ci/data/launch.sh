#!/bin/sh
# CMake puts this script before every compile and link command. It gives the command to rocm-ci,
# which answers with shell commands to run, one on each line. ci/cell/compiling/launcher.py is the other side.

# Outside a run of rocm-ci, as in a build by hand, the command runs as it is.
[ -p "$ROCM_CI_SPOOL/calls" ] || exec "$@"

call=$(mktemp -d "$ROCM_CI_SPOOL/XXXXXXXX") &&
  mkfifo "$call/orders" "$call/replies" &&
  printf '%s\0' "$@" > "$call/argv" || exec "$@"
exec 8<> "$call/replies"
# Opened for writing too, or this would block. `exit` is always the last order.
exec 9<> "$call/orders"
echo "${call##*/}" > "$ROCM_CI_SPOOL/calls"
unset ROCM_CI_SPOOL

while IFS= read -r order <&9; do
  eval "$order" 8>&- 9>&-
  echo $? >&8
  times >&8
done
exit 1
