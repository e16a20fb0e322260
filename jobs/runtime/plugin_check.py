"""Importing a plug-in when it is queued, so that a fault shows now and not in the night.

It happens in a process of its own: a plug-in may load torch, print, or exit.
"""

import os
import pickle
import subprocess
import sys
from pathlib import Path
from typing import Any

from jobs.errors import UsageError
from jobs.plugins import Plugin, Registry, located
from jobs.runtime import launcher
from jobs.runtime.home import Home
from jobs.runtime.protocol import CAUSE
from jobs.runtime.secrets import redact

LIMIT = 120  # seconds


def check_plugin(home: Home, setting: str, registry: Registry[Any], plugin: Plugin) -> None:
    name = Path(plugin.module).name
    try:
        done = subprocess.run(
            launcher.python(__name__),
            input=pickle.dumps((registry, plugin)),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            cwd=home.root,  # as a run's
            timeout=LIMIT,
        )
    except subprocess.TimeoutExpired:
        problem = f"importing {name} takes over {LIMIT} s: load models when they are first used"
    else:
        if not done.returncode:
            return
        _, marked, said = done.stderr.decode(errors="replace").rpartition(CAUSE)
        problem = redact(said.strip()) if marked else f"importing {name} crashed Python"
    raise UsageError(f"{setting}: {problem}", {setting: problem})


def main() -> int:
    registry, plugin = pickle.load(sys.stdin.buffer)
    try:
        registry.check(plugin.load())
    except (Exception, SystemExit) as error:
        print(f"{CAUSE}{located(error)}", file=sys.stderr, flush=True)
        return 1
    return 0


if __name__ == "__main__":
    os._exit(main())  # the plug-in may have started threads
