"""The probe's process: a line of JSON in, a line of JSON out."""

import json
import os
import sys
import threading
from queue import SimpleQueue

from jobs.errors import UsageError, cause


def _listen(requests: SimpleQueue[bytes]) -> None:
    """stdin closes when the parent dies, and that ends us even in the middle of a download."""
    for line in sys.stdin.buffer:
        requests.put(line)
    os._exit(0)


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what a library prints is no answer
    requests: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=[requests], daemon=True).start()
    from jobs.probe.reading import Reader

    reader = Reader()
    while True:
        request = json.loads(requests.get())
        try:
            answer = json.dumps({"readings": reader.read(**request)})
        except Exception as error:
            answer = json.dumps({"error": cause(error), "usage": isinstance(error, UsageError)})
        print(answer, file=answers, flush=True)


if __name__ == "__main__":
    main()
