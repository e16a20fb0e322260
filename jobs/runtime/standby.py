"""An attempt's process, which may be started before there is an attempt for it.

Importing torch takes most of a short run's start. This module imports nothing of ours until it has
its attempt, so that an upgrade in between mixes no versions.
"""

import os
import socket
import sys
from contextlib import suppress
from importlib import import_module

PRELOAD = "preload"
LIBRARIES = (
    "torch",
    "transformers.models.auto.modeling_auto",
    "transformers.models.auto.tokenization_auto",
    "transformers.models.llama.modeling_llama",
    "peewee",
    "pydantic.main",
)


def main() -> int:
    for name in LIBRARIES if PRELOAD in sys.argv else ():
        with suppress(Exception):  # a run that needs it will say what is wrong
            import_module(name)
    with socket.socket(fileno=os.dup(0)) as worker:
        message, *_ = socket.recv_fds(worker, 1024, 256)  # the slots' locks stay open until we end
    if not message:
        return 0
    run, number, device = message.decode().split()
    return int(import_module("jobs.runtime.attempt").main(int(run), int(number), device))


if __name__ == "__main__":
    code = main()
    sys.stdout.flush()
    os._exit(code)  # all is stored, and tearing torch down takes a second
