"""Runs an installed command as a process of its own, to which something is to happen."""

import json
import os
import subprocess
import sys

from tests.support.parties import Ran

_PROGRAM = """
import importlib, json, os, resource, signal, sys
command, mishap, sys.argv = sys.argv[1], json.loads(sys.argv[2]), sys.argv[2:]
sys.dont_write_bytecode, changes = True, 0

def watch(event, arguments):
    global changes
    if event in ("os.rename", "os.remove") or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        changes += 1
        if changes == mishap.get("kill_at"):
            os.kill(os.getpid(), signal.SIGKILL)
    if event.startswith("socket.") and mishap.get("offline"):
        os._exit(99)

for name, limit in mishap.get("limits", {}).items():
    resource.setrlimit(getattr(resource, name), (limit, limit))
sys.modules.update(dict.fromkeys(mishap.get("without", ())))
sys.addaudithook(watch)
try:
    importlib.import_module(command.replace("-", "_") + ".cli").main()
finally:
    print(f"changes {changes}", file=sys.stderr)
"""


def started(party, *arguments, **mishap):
    """`kill_at` counts the changes to files, `limits` are those of setrlimit, and `without` names absent modules."""
    command, variable = (
        ("site-runner", "SITE_RUNNER_HOME") if hasattr(party, "out") else ("coordinator", "COORDINATOR_HOME")
    )
    environment = os.environ | {variable: str(party.home)} | mishap.pop("environment", {})
    program = [sys.executable, "-P", "-c", _PROGRAM, command, json.dumps(mishap), *map(str, arguments)]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(program, env=environment, encoding="utf-8", **pipes)


def finished(process):
    out, err = process.communicate()
    return Ran(process.returncode, out, err)


def run_with(party, *arguments, **mishap):
    return finished(started(party, *arguments, **mishap))


def changes_in(ran):
    return int(ran.ok().err.rpartition("changes ")[2])
