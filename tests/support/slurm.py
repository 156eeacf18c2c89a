"""A real one-node Slurm, in namespaces of its own so that it listens only on a private loopback."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.commands import environment

CONFIG = """\
ClusterName={name}
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={port}
SlurmdPort={node_port}
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
MessageTimeout=5
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
StateSaveLocation={folder}/{name}-state
SlurmdSpoolDir={folder}/{name}-spool
SlurmctldPidFile={folder}/{name}-slurmctld.pid
SlurmdPidFile={folder}/{name}-slurmd.pid
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=3000
PartitionName=build Nodes=localhost Default=YES State=UP
"""
ACCOUNTING = """\
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePass={folder}/munge.socket
AccountingStorageEnforce=limits
"""
DATABASE = """\
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
DbdHost=localhost
SlurmUser=root
PidFile={folder}/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=root
"""
# The first process of a PID namespace: when its input closes, everything in there ends with it.
START = """\
set -e
ip link set lo up
ip address add 127.0.0.2/8 dev lo
hostname localhost
head -c 128 /dev/urandom > munge.key
chmod 600 munge.key
munged --force --key-file="$PWD/munge.key" --socket="$PWD/munge.socket" \\
    --pid-file="$PWD/munged.pid" --log-file="$PWD/munged.log" --seed-file="$PWD/munged.seed"
if [ -e slurmdbd.conf ]; then
    mkdir database
    mariadbd --no-defaults --user=root --datadir="$PWD/database" --socket="$PWD/database.socket" \\
        --bind-address=127.0.0.1 --skip-grant-tables --innodb-log-file-size=8M > database.log 2>&1 &
    until [ -S database.socket ]; do sleep 0.2; done
    slurmdbd -D > slurmdbd.log 2>&1 &
    until sacctmgr show cluster > /dev/null 2>&1; do sleep 0.5; done
    # Slurm 22.05 reads nonsense for root's own limits from MariaDB 10.11. A QOS overrides them.
    roomy="MaxWall=1-0 MaxJobsPerUser=99"
    sacctmgr --immediate modify qos normal set $roomy MaxSubmitJobsPerUser=99 > /dev/null
    sacctmgr --immediate add qos single $roomy MaxSubmitJobsPerUser=1 > /dev/null
    for name in "$@"; do
        sacctmgr --immediate add cluster "$name" > /dev/null
    done
fi
for name in "$@"; do
    mkdir "$name-state" "$name-spool"
    SLURM_CONF="$PWD/$name.conf" slurmctld -D > "$name-slurmctld.log" 2>&1 &
    SLURM_CONF="$PWD/$name.conf" slurmd -D > "$name-slurmd.log" 2>&1 &
done
echo started
cat
"""
_TOOLS = ("slurmctld", "slurmd", "munged", "sbatch", "unshare", "nsenter", "ip")


def wait_until(condition, what):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.2)


class Slurm:
    def __init__(self, folder, pid):
        self._folder, self._pid = folder, pid
        self._enter = ["nsenter", f"--target={pid}", "--net", "--uts"]
        self._variables = environment({"SLURM_CONF": folder / "home.conf"})

    def ask(self, *argv):
        done = subprocess.run([*self._enter, *argv], env=self._variables, capture_output=True)
        return done.stdout.decode()

    def queue(self, states="PENDING,RUNNING,COMPLETING,CONFIGURING", *options):
        listing = self.ask("squeue", "--noheader", f"--states={states}", "--format=%i", *options)
        return listing.split()

    def signal_controller(self, name):
        pid = (self._folder / "home-slurmctld.pid").read_text().strip()
        inside = f"--pid=/proc/{self._pid}/ns/pid_for_children"
        subprocess.run(["nsenter", inside, "kill", f"-{name}", pid], check=True)

    @contextmanager
    def rocm_ci(self, *words, cwd, env=None, **how):
        # Not `-m ci`, which would find the folder called ci that some tests put in `cwd`.
        start = "import sys; del sys.path[0]; from ci.cli import main; sys.exit(main())"
        argv = [*self._enter, sys.executable, "-c", start, *map(str, words)]
        variables = environment({"SLURM_CONF": self._folder / "home.conf", **(env or {})})
        with subprocess.Popen(argv, env=variables, cwd=cwd, text=True, **how) as process:
            try:
                yield process
            finally:
                process.terminate()


def _configure(folder, names, accounting):
    for index, name in enumerate(names):
        ports = {"port": 7000 + index, "node_port": 7100 + index}
        text = CONFIG + ACCOUNTING if accounting else CONFIG
        (folder / f"{name}.conf").write_text(text.format(folder=folder, name=name, **ports))
    if accounting:
        (folder / "slurmdbd.conf").touch(0o600)
        (folder / "slurmdbd.conf").write_text(DATABASE.format(folder=folder))


@contextmanager
def one_node_slurm(*, accounting=False):
    """The cluster `home`. Accounting adds the cluster `away`, and the one-job QOS `single`."""
    tools = (*_TOOLS, "slurmdbd", "mariadbd") if accounting else _TOOLS
    if os.geteuid() != 0 or not all(map(shutil.which, tools)):
        pytest.skip(f"needs root and {', '.join(tools)}")
    namespaces = ["unshare", "--net", "--uts", "--pid", "--mount-proc", "--kill-child"]
    if subprocess.run([*namespaces, "true"], capture_output=True).returncode:
        pytest.skip("this machine does not allow new namespaces")
    names = ["home", "away"] if accounting else ["home"]
    # Not pytest's folder: a socket's path must be short.
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        _configure(folder, names, accounting)
        with subprocess.Popen(
            [*namespaces, "sh", "-c", START, "sh", *names],
            cwd=folder,
            env=environment({"SLURM_CONF": folder / "home.conf"}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        ) as daemons:
            assert daemons.stdout.readline() == b"started\n"
            slurm = Slurm(folder, daemons.pid)
            states = ("sinfo", "--format=%t", *(["--clusters=all"] if accounting else []))
            wait_until(lambda: slurm.ask(*states).count("idle") == len(names), "idle nodes")
            yield slurm
