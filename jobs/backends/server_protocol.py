"""What OpenAI-compatible servers differ in: the parameters they take, and how they answer."""

import re
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from email.utils import parsedate_to_datetime
from typing import Any

import openai

from jobs.backends import FinishReason, Reply
from jobs.data.chat_format import Thinking, thinking_variables
from jobs.lm.config import Decoding

FILTERED = Reply(
    "I cannot help with that. [The service's content filter withheld this reply.]",
    finish_reason="filtered",
)
BLOCKED_CODES = {
    "content_filter",
    "content_policy_violation",
    "invalid_prompt",
    "data_inspection_failed",
    "ResponsibleAIPolicyViolation",
}
LIMITS = ("max_tokens", "max_completion_tokens")
_UNKNOWN = re.compile(
    r"unsupported|not supported|unknown|unrecogni|unexpected|extra", re.IGNORECASE
)


def parameters(
    decoding: Decoding, thinking: Thinking, seed: int | None, hosted: bool
) -> dict[str, Any]:
    """All but the length, in every server's words. OpenAI and Azure are `hosted`, and strict."""
    sent: dict[str, Any] = {"temperature": 0}
    if seed is not None and decoding.temperature:
        sent = {"temperature": decoding.temperature, "top_p": decoding.top_p, "seed": seed}
        # llama.cpp and vLLM would otherwise cut the distribution by defaults of their own.
        sent |= {} if hosted else {"top_k": 0, "min_p": 0}
    if thinking != "auto":
        sent["reasoning_effort"] = "medium" if thinking == "on" else "none"
        sent |= {} if hosted else {"chat_template_kwargs": thinking_variables(thinking)}
    return sent


def read_reply(completion: Any) -> Reply | None:
    """None where the server's answer is no reply at all. The client checks no types."""
    choices = getattr(completion, "choices", None)
    if choices and choices[0].finish_reason == "content_filter":
        return FILTERED
    if not choices or not choices[0].message or choices[0].finish_reason in ("error", "abort"):
        return None
    message = choices[0].message
    # llama.cpp and DeepSeek use the first name, and vLLM and Ollama the second.
    named = (getattr(message, name, None) for name in ("reasoning_content", "reasoning"))
    reasoning = next((part for part in named if part and isinstance(part, str)), "")
    content = message.content or message.refusal or ""
    if isinstance(content, list):  # Mistral's
        thoughts = (part for each in content for part in each.get("thinking", []))
        reasoning += "".join(part.get("text", "") for part in thoughts)
        content = "".join(each.get("text", "") for each in content)
    if not isinstance(content, str):
        return None
    finish: FinishReason = "length" if choices[0].finish_reason == "length" else "stop"
    reply = Reply.of(content)
    return replace(
        reply,
        reasoning=reasoning or reply.reasoning,
        finish_reason=finish,
        tokens=getattr(completion.usage, "completion_tokens", None),
        missing=not reply.answer.strip(),
        logprobs=_answer_logprobs(choices[0], reply.answer),
    )


def _answer_logprobs(choice: Any, answer: str) -> list[tuple[str, dict[str, float]]]:
    """Some servers list the reasoning's tokens as well, and the answer's are then the last."""
    entries = getattr(choice.logprobs, "content", None) or []
    left = "".join(entry.token for entry in entries).rfind(answer.strip())
    own = []
    for entry in entries if left >= 0 else []:
        if (left := left - len(entry.token)) < 0:
            rivals = [*(entry.top_logprobs or []), entry]
            own.append((entry.token, {each.token: each.logprob for each in rivals}))
    return own


def hidden_reasoning(completion: Any) -> bool:
    details = getattr(getattr(completion, "usage", None), "completion_tokens_details", None)
    return bool(getattr(details, "reasoning_tokens", 0))


def is_blocked(error: openai.APIStatusError) -> bool:
    """Whether the service turned the prompt away for what it says."""
    body: Any = error.body if isinstance(error.body, dict) else {}
    inner = body.get("innererror") or body.get("inner_error") or {}
    moderated = error.status_code == 403 and "flagged_input" in (body.get("metadata") or {})
    return moderated or bool(BLOCKED_CODES & {str(error.code), str(inner.get("code"))})


def is_invalid(error: openai.APIStatusError) -> bool:
    return error.status_code in (400, 413, 422)


def rejected_parameter(error: openai.APIStatusError, sent: Iterable[str]) -> str | None:
    """The one that the error names first. A limit counts only if its name is what is wrong."""
    found = re.search(rf"\b({'|'.join(sent)})\b", error.param or error.message)
    if not (found and is_invalid(error)):
        return None
    return None if found[1] in LIMITS and not _UNKNOWN.search(error.message) else found[1]


def retry_after(error: openai.APIStatusError) -> float:
    """In seconds, or 0 if the server names no wait."""
    given = error.response.headers.get("retry-after", "")
    if given.replace(".", "", 1).isdecimal():
        return float(given)
    with suppress(ValueError):
        return parsedate_to_datetime(given).timestamp() - time.time()
    return 0
