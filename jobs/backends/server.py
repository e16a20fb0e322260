"""Replies from an OpenAI-compatible server."""

import logging
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from json import JSONDecodeError
from typing import Any

import openai

from jobs.backends import Backend, Reply
from jobs.backends import server_protocol as protocol
from jobs.backends.client import ChatClient
from jobs.data.chat_format import Thinking
from jobs.data.conversation import Prompt
from jobs.errors import WorkbenchError
from jobs.lm.config import Decoding

log = logging.getLogger(__name__)

HEALTH_CHECK = Prompt(prompt="Hello")
EMPTY_RETRIES = 2  # for an answer with status 200 that holds no reply
SAMPLING = ("temperature", "top_p", "seed")


class RequestError(WorkbenchError):
    """A failure that may lie with the one prompt, and not with the server."""


class ServerBackend(Backend):
    """A prompt that fails while the server answers others has a missing reply. Otherwise it raises.

    A server has one limit for reasoning and answer, so the budget for reasoning is added only once
    the model is seen to reason.
    """

    can_cut = True

    def __init__(
        self,
        url: str,
        model: str,
        decoding: Decoding,
        key_variable: str | None = None,
        concurrency: int = 8,
        retries: int = 8,
        thinking: Thinking = "auto",
        options: Mapping[str, Any] | None = None,
        logprobs: bool = False,
    ) -> None:
        self.url, self.name, self.decoding, self.concurrency = url, model, decoding, concurrency
        self.thinking, self.options = thinking, dict(options or {})
        self.logprobs = {"logprobs": True, "top_logprobs": 10} if logprobs else {}
        self.client = ChatClient(url, key_variable, retries)
        self.reasons: bool | None = None  # until a reply shows it
        self._unopened = False  # the template opens the reasoning, so replies only close it
        self._finding_out = threading.Lock()

    @property
    def flags(self) -> list[str]:
        flags = []
        if lost := [name for name in SAMPLING if name in self.client.dropped]:
            flags.append(f"{self.name} takes no {' or '.join(lost)}, so it sampled as it chose")
        if self.reasons and self.thinking == "off":
            flags.append(f"{self.name} reasoned, although thinking was off")
        return flags

    def generate(self, prompts: Sequence[Prompt]) -> list[Reply]:
        pool = ThreadPoolExecutor(self.concurrency)
        self.client.cancelled.clear()
        try:
            replies = zip(prompts, pool.map(self._reply, prompts), strict=True)
            return [
                replace(reply, seed=prompt.seed, partial=self._is_partial(prompt, reply))
                for prompt, reply in replies
            ]
        finally:
            self.client.cancelled.set()
            pool.shutdown(cancel_futures=True)

    def _is_partial(self, prompt: Prompt, reply: Reply) -> bool:
        return self.decoding.cuts(prompt) and reply.finish_reason == "length" and not reply.missing

    def _reply(self, prompt: Prompt) -> Reply:
        try:
            return self._with_room(prompt)
        except RequestError:
            self._ask(HEALTH_CHECK, self.decoding.max_new_tokens)
        try:
            return self._with_room(prompt)  # an outage may have ended just now
        except RequestError as error:
            log.warning("No reply to prompt %s: %s", prompt.key, error)
            return Reply("", finish_reason="error", missing=True)

    def _with_room(self, prompt: Prompt) -> Reply:
        """Ask again, with the budget for reasoning, if that is what cut the reply off."""
        short = self.decoding.limit(prompt)
        full = short + self.decoding.max_thinking_tokens
        if not self.reasons:
            reply = self._ask(prompt, short)
            if reply.finish_reason != "length":
                return reply
            with self._finding_out:
                # Reasoning that the template opened looks like an answer until it is closed.
                if self.reasons is None and not reply.missing:
                    longer = self._ask(prompt, full)
                    self.reasons = bool(self.reasons)
                    return longer if longer.reasoning else reply
            if not (self.reasons or reply.missing):
                return reply
        reply = self._ask(prompt, full)
        if self._unopened and reply.finish_reason == "length" and not reply.reasoning:
            return replace(reply, answer="", reasoning=reply.answer, missing=True)
        return reply

    def _ask(self, prompt: Prompt, limit: int) -> Reply:
        reply = None
        for attempt in range(1 + min(self.client.retries, EMPTY_RETRIES)):
            self.client.cancelled.wait(0.25 * attempt)
            reply = self._request(prompt, limit)
            if reply and not (reply.missing and reply.finish_reason == "stop"):
                break
        if reply is None:
            raise RequestError(f"{self.url} answered without a reply: is it the /v1 address?")
        return reply

    def _request(self, prompt: Prompt, limit: int) -> Reply | None:
        request = {**self.options, "model": self.name, "messages": prompt.messages(prompt.prompt)}
        optional = protocol.parameters(
            self.decoding, self.thinking, prompt.seed, self.client.hosted
        )
        try:
            completion = self.client.complete(request, limit, optional | self.logprobs)
        except openai.APIStatusError as error:
            if protocol.is_blocked(error):
                return protocol.FILTERED
            # The budget for reasoning may be more than the server's context has room for.
            if protocol.is_invalid(error) and limit > (short := self.decoding.limit(prompt)):
                return self._request(prompt, max(limit // 2, short))
            of_prompt = protocol.is_invalid(error) or error.status_code >= 500
            raise (RequestError if of_prompt else WorkbenchError)(self._failed(error)) from error
        except (openai.OpenAIError, JSONDecodeError) as error:
            raise RequestError(self._failed(error)) from error
        reply = protocol.read_reply(completion)
        if reply and (reply.reasoning or protocol.hidden_reasoning(completion)):
            self.reasons = True
            content = str(completion.choices[0].message.content).lstrip()
            self._unopened |= bool(reply.reasoning) and content.startswith(reply.reasoning)
        return reply

    def _failed(self, error: Exception) -> str:
        # "Connection error." is all that the client says of a refusal or a bad certificate.
        behind = error.__cause__ if isinstance(error, openai.APIConnectionError) else None
        reason = " ".join(f"{error} {behind or ''}".split())[:300]
        return f"a request to {self.url} failed: {reason}"
