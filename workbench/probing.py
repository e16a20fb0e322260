"""The probe's client. The models are in a side process, so that this one never imports torch."""

import json
import re
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Self, get_args

from db.store import Record
from jobs.errors import UsageError, WorkbenchError
from jobs.lm.config import Dtype
from jobs.runtime import launcher
from jobs.runtime.secrets import redact
from workbench.errors import one_error
from workbench.results import Results

MAX_CHARACTERS = 100_000  # of all texts together


class Prober:
    """Holds one model and one classifier warm, outside the queue. Any thread may call it.

    The process starts at the first `read`, and ends with `close` or when this one dies.
    """

    def __init__(self, workspace: Results) -> None:
        self.home = workspace.home
        self._side: tuple[subprocess.Popen[bytes], IO[bytes]] | None = None  # with its stderr
        self._turn = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def read(
        self,
        texts: Sequence[str],
        model: str,
        classifier: str | None = None,
        device: str = "cpu",
        chat: bool = False,
        labels: Sequence[str] = (),
        trust_remote_code: bool = False,
        dtype: str = "auto",
        chat_template: str | None = None,
    ) -> list[Record]:
        """For each text: `text`, `positions`, `perplexity`, `next`, `score` and `labels`.

        A position has `token`, `logprob`, `rank` and `alternatives`, and `next` lists the likeliest
        tokens after the text. With `chat`, the text is a user's message, so those begin the reply.
        `score` and `labels` (each label's probability) are the classifier's, or else None.
        The argument `labels` says what they mean where their names don't, as `LABEL_0=negative`.
        """
        _check(texts, device, dtype)
        request = {
            "texts": list(texts),
            "model": self._source(model, False, trust_remote_code),
            "classifier": classifier and self._source(classifier, True, trust_remote_code),
            "device": device,
            "chat": chat,
            "labels": list(labels),
            "trust_remote_code": trust_remote_code,
            "dtype": dtype,
            "chat_template": chat_template,
        }
        with self._turn:
            answer = self._ask(request)
        if "error" in answer:
            raise (UsageError if answer["usage"] else WorkbenchError)(redact(answer["error"]))
        return answer["readings"]

    def close(self) -> None:
        """End the process at once. A `read` that is under way fails; a later one starts anew."""
        if side := self._side:
            side[0].kill()
        with self._turn:
            self._discard()

    @one_error()
    def _source(self, name: str, classifier: bool, trust_remote_code: bool) -> Record:
        from jobs.runtime.artifacts import resolve

        if name.startswith((".", "~")):
            name = str(Path(name).expanduser().absolute())
        return vars(resolve(self.home, name, classifier, trust_remote_code))

    def _ask(self, request: Record) -> Any:
        if self._side and self._side[0].poll() is not None:
            self._discard()
        process, log = self._side = self._side or _start()
        assert process.stdin and process.stdout
        try:
            with suppress(BrokenPipeError):
                process.stdin.write(json.dumps(request).encode() + b"\n")
                process.stdin.flush()
            if (line := process.stdout.readline()).endswith(b"\n"):
                return json.loads(line)
            log.seek(0)
            said = log.read().decode(errors="replace").strip().rpartition("\n")[2][:300]
            why = "it was stopped, or ran out of memory" if process.wait() < 0 else redact(said)
            raise WorkbenchError(f"the probe's process ended: {why}")
        except BaseException:
            self._discard()  # after Ctrl+C, its late answer would be taken for the next one
            raise

    def _discard(self) -> None:
        if self._side:
            (process, log), self._side = self._side, None
            with suppress(BrokenPipeError), process, log:
                process.kill()


def _start() -> tuple[subprocess.Popen[bytes], IO[bytes]]:
    log = tempfile.TemporaryFile()  # noqa: SIM115 (it lasts as long as the process)
    process = subprocess.Popen(
        launcher.python("jobs.probe"),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=log,
        start_new_session=True,  # Ctrl+C is for us to handle
    )
    return process, log


def _check(texts: Sequence[str], device: str, dtype: str) -> None:
    if isinstance(texts, str):
        raise UsageError("texts: should be a list of texts")
    if not re.fullmatch("auto|cpu|cuda(:[0-9]+)?", device):
        raise UsageError("device: should be auto, cpu, cuda or cuda:N")
    if dtype not in get_args(Dtype):
        raise UsageError(f"dtype: should be one of {', '.join(get_args(Dtype))}")
    if sum(map(len, texts)) > MAX_CHARACTERS:
        raise UsageError(f"the probe reads up to {MAX_CHARACTERS:,} characters at once")
    if any(re.search("[\ud800-\udfff]", text) for text in texts):
        raise UsageError("a text is not valid UTF-8")
