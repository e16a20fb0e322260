"""The TUI in a pseudo-terminal, with a clock on what it draws."""

import os
import pty
import re
import select
import termios
import time
from contextlib import suppress
from typing import Self

import psutil

from jobs.runtime import launcher
from jobs.runtime.home import Home

_ESCAPES = re.compile(rb"\x1b\[[0-9;?<>=$]*[a-zA-Z]")


class Terminal:
    def __init__(self, home: Home, columns: int = 132, rows: int = 38) -> None:
        self.line, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (rows, columns))
        environment = {k: v for k, v in home.environment().items() if k not in ("COLUMNS", "LINES")}
        self.since = time.perf_counter()
        self.process = psutil.Popen(
            launcher.python("workbench"),
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            env=environment | {"TERM": "xterm-256color"},
            start_new_session=True,
        )
        os.close(theirs)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.process.poll() is None:
            self.process.kill()
        self.process.wait()
        self.hang_up()

    def hang_up(self) -> None:
        if self.line >= 0:
            os.close(self.line)
            self.line = -1

    def press(self, keys: str) -> Self:
        self.since = time.perf_counter()
        os.write(self.line, keys.encode())
        return self

    def until(self, pattern: str, seconds: float = 60) -> float:
        """Seconds from the last key, or from the start, until such text has been drawn."""
        drawn = b""
        while not re.search(pattern, text := _ESCAPES.sub(b"", drawn).decode(errors="replace")):
            if not (more := self._read(self.since + seconds)):
                raise TimeoutError(f"{pattern!r} was not drawn in {seconds} s: {text[-2000:]}")
            drawn += more
        return time.perf_counter() - self.since

    def ended(self, seconds: float = 20) -> int | None:
        """Its exit status, once it has left."""
        with suppress(OSError):  # which is how a pseudo-terminal says that its other end is closed
            self.rest(seconds)
        return self.process.wait(seconds)

    def rest(self, seconds: float) -> None:
        deadline = time.perf_counter() + seconds
        while self._read(deadline):
            pass

    def _read(self, deadline: float) -> bytes:
        left = deadline - time.perf_counter()
        ready = left > 0 and select.select([self.line], [], [], left)[0]
        return os.read(self.line, 65536) if ready else b""
