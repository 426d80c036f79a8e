"""Times a command as a whole process, and prints the rows of a table."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

BIN = Path(sys.executable).parent
# A process starts with its parent's peak memory on record, so a small one starts the command.
_STARTER = """
import json, os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
cost = time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9
json.dump(cost, open(sys.argv[1], "w"))
sys.exit(status != 0)
"""


@dataclass
class Cost:
    wall: float
    cpu: float
    gb: float
    out: str


def timed(*command, **environment):
    with tempfile.NamedTemporaryFile("r") as cost:
        starter = sys.executable, "-S", "-c", _STARTER, cost.name
        done = subprocess.run(
            [*starter, *map(str, command)],
            env=os.environ | {name: str(value) for name, value in environment.items()},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
        )
        if done.returncode:
            sys.exit(f"{command[:2]} failed:\n{done.stderr}")
        return Cost(*json.load(cost), done.stdout)


class Table:
    def __init__(self):
        self._previous = {}
        print("| Job | Size | Wall, s | CPU, s | Memory, GB | Growth | Against the baseline |\n" + "|---" * 7 + "|")

    def row(self, job, size, cost, baseline="", on_a_server=False):
        """Growth is the wall time over that of the same job's last size. A server's CPU and memory are not seen."""
        before, self._previous[job] = self._previous.get(job), cost
        own = ["", ""] if on_a_server else [f"{cost.cpu:.1f}", f"{cost.gb:.2f}"]
        cells = job, size, f"{cost.wall:.2f}", *own, f"{cost.wall / before.wall:.1f}" if before else "", baseline
        print(f"| {' | '.join(cells)} |", flush=True)
