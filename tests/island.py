"""Namespaces in which Ray may run: a network of nothing but loopback, and processes that all end together.

A started Ray looks up its outward address, listens on every interface and asks for cloud metadata.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from tests.samples import ROOT, wait_until

CLUSTER_EXAMPLE = ROOT / "examples" / "cluster"
HEAD, SECOND = "127.0.0.2", "127.0.0.3"
RAY = f"{HEAD}:6379"

_OWN_PROCESSES = ["--pid", "--fork", "--kill-child", "--mount-proc"]
# Ray would take a quarter of a minute to give a node up.
_NODE_ENVIRONMENT = {"PYTHONUNBUFFERED": "1", "RAY_health_check_period_ms": "500"}
_NAMESPACES = ["unshare", "--user", "--map-root-user", "--net", *_OWN_PROCESSES]
ON_NEW_ISLAND = [*_NAMESPACES, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
"""Goes before a command."""


class NoNamespaceError(Exception):
    pass


class Island:
    def __enter__(self):
        if missing := [tool for tool in ("unshare", "nsenter", "ip") if not shutil.which(tool)]:
            raise NoNamespaceError(f"Ray is run only in a network namespace, which needs {' and '.join(missing)}")
        # The keeper ends when its input closes, however this process ends, and takes all inhabitants with it.
        command = [*ON_NEW_ISLAND, "sh", "-c", "echo ready && cat; exit"]
        self._keeper = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        if (answer := self._keeper.stdout.readline()) != b"ready\n":
            self._keeper.communicate()
            raise NoNamespaceError(f"Ray is run only in a network namespace, and none can be made: {answer.decode()}")
        self._first = psutil.Process(self._keeper.pid).children()[0].pid
        self.home = Path(tempfile.mkdtemp(dir="/tmp"))  # Short, because Ray's sockets go there.
        self._visitors = []
        return self

    def __exit__(self, *_):
        self._keeper.stdin.close()
        for process in (*self._visitors, self._keeper):
            process.wait()
        self._keeper.stdout.close()
        shutil.rmtree(self.home)

    def start(self, *command, cwd, environment=(), **options):
        enter = ["nsenter", f"--target={self._first}", "--user", "--preserve-credentials", "--net", "--pid", "--mount"]
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
        ours = {"HOME": str(self.home), "RAY_TMPDIR": str(self.home), "PYTHONPATH": str(ROOT)}
        ours["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        command = [*enter, "env", f"--chdir={cwd}", *map(str, command)]
        self._visitors.append(subprocess.Popen(command, env=inherited | ours | dict(environment), text=True, **options))
        return self._visitors[-1]

    def run(self, *command, cwd, status=0, **options):
        process = self.start(*command, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)
        out, errors = process.communicate(timeout=1800)
        assert process.returncode == status, out + errors
        return out if status == 0 else errors

    def start_node(self, address, cpus, hidden=None):
        """With the example's script. The node cannot see the folder `hidden`, and `kill` ends all of it at once."""
        script = [CLUSTER_EXAMPLE / "node.sh", "head" if address == HEAD else HEAD, address, "--num-cpus", cpus]
        script += ["--object-store-memory", 80 * 2**20]
        hide = f"mount -t tmpfs none {shlex.quote(str(hidden))} && " if hidden else ""
        shell = ["unshare", *_OWN_PROCESSES, "sh", "-c", f'{hide}"$@"; exit', "sh", *script]
        log = self.home / f"{address}.log"
        with log.open("w") as file:
            node = self.start(*shell, cwd="/", stdout=file, stderr=file, environment=_NODE_ENVIRONMENT)
        wait_until(lambda: "Ray runtime started" in log.read_text() or node.poll() is not None)
        assert node.poll() is None, log.read_text()
        return node

    def inhabitants(self):
        """The living processes, without the keeper's."""
        keeper = psutil.Process(self._keeper.pid)
        network, own = Path(f"/proc/{self._first}/ns/net").readlink(), {keeper, psutil.Process(self._first)}
        found = []
        for process in psutil.process_iter():
            with suppress(OSError, psutil.Error):
                if Path(f"/proc/{process.pid}/ns/net").readlink() == network and process.name() != "cat":
                    found.append(process)
        return [process for process in found if process not in own]

    def listeners(self):
        """The host of each listening TCP socket, in the kernel's hexadecimal."""
        tables = (Path(f"/proc/{self._first}/net/{name}") for name in ("tcp", "tcp6"))
        rows = [line.split() for table in tables if table.exists() for line in table.read_text().splitlines()]
        return {row[1].partition(":")[0] for row in rows if row[3] == "0A"}


def inner(visitor):
    """The command itself, which nsenter runs as its child."""
    return wait_until(psutil.Process(visitor.pid).children)[0]


def kill(visitor):
    inner(visitor).kill()
    visitor.wait()
