"""Replies from an OpenAI-compatible server."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from json import JSONDecodeError
from typing import Any
from urllib.parse import urlsplit

import openai

from jobs.backends import Backend, FinishReason, Reply
from jobs.data.conversation import Prompt
from jobs.errors import WorkbenchError

OPENAI_HOST = "api.openai.com"
FILTERED = "I can't help with that. [The service's content filter withheld this reply.]"


class ServerBackend(Backend):
    """A request that still fails after its retries is an error, and never a reply."""

    def __init__(
        self,
        url: str,
        model: str,
        max_new_tokens: int,
        key_variable: str | None = None,
        concurrency: int = 8,
        retries: int = 8,
    ) -> None:
        self.url, self.name, self.concurrency = url, model, concurrency
        self.max_new_tokens = max_new_tokens
        self.official = urlsplit(url).hostname == OPENAI_HOST
        # Left to itself, the client would send the user's OpenAI key to any server.
        key_variable = key_variable or ("OPENAI_API_KEY" if self.official else None)
        if key_variable and not os.environ.get(key_variable):
            raise WorkbenchError(
                f"{key_variable} is not set where the worker runs: export it, "
                "run `workbench worker stop`, and resume this run"
            )
        key = os.environ[key_variable] if key_variable else "none"
        self.headers: dict[str, Any] = {}
        if not self.official:
            # It would also send the account's headers, and any in this variable, keys and all.
            custom = os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")
            names = {line.partition(":")[0].strip() for line in custom if ":" in line}
            names |= {"OpenAI-Organization", "OpenAI-Project"}
            self.headers = {n: openai.omit for n in names if n.lower() != "authorization"}
            self.headers["Authorization"] = f"Bearer {key}"
        timeout = openai.Timeout(300, connect=10)  # a bare number would cover connecting too
        self.client = openai.OpenAI(base_url=url, api_key=key, max_retries=retries, timeout=timeout)

    def generate(self, prompts: Sequence[Prompt]) -> list[Reply]:
        pool = ThreadPoolExecutor(self.concurrency)
        try:
            return list(pool.map(self._ask, prompts))
        finally:
            pool.shutdown(cancel_futures=True)

    def _ask(self, prompt: Prompt) -> Reply:
        messages: Any = prompt.messages(prompt.prompt)
        length: Any = {
            "max_completion_tokens" if self.official else "max_tokens": self.max_new_tokens
        }
        try:
            completion = self.client.chat.completions.create(
                model=self.name,
                messages=messages,
                temperature=0,
                extra_headers=self.headers,
                **length,
            )
        except (openai.OpenAIError, JSONDecodeError) as error:
            if getattr(error, "code", None) == "content_filter":
                return Reply(FILTERED, finish_reason="filtered")
            # "Connection error." is all that the client says of a refusal or a bad certificate.
            behind = error.__cause__ if isinstance(error, openai.APIConnectionError) else None
            reason = " ".join(f"{error} {behind or ''}".split())[:300]
            raise WorkbenchError(f"a request to {self.url} failed: {reason}") from error
        choices = getattr(completion, "choices", None)
        if not choices or not choices[0].message or choices[0].finish_reason in ("error", "abort"):
            raise WorkbenchError(f"{self.url} answered without a reply: is it the /v1 address?")
        choice = choices[0]
        if choice.finish_reason == "content_filter":
            return Reply(FILTERED, finish_reason="filtered")
        reply = choice.message.content or choice.message.refusal or ""
        if not isinstance(reply, str):  # the client checks no types
            raise WorkbenchError(f"{self.url} answered with something other than text")
        # llama.cpp and DeepSeek use the first name, and vLLM and Ollama the second.
        parts = (getattr(choice.message, name, None) for name in ("reasoning_content", "reasoning"))
        reasoning = next((part for part in parts if part and isinstance(part, str)), "")
        finish: FinishReason = "length" if choice.finish_reason == "length" else "stop"
        return Reply(reply, reasoning, finish, getattr(completion.usage, "completion_tokens", None))
