"""Settings of the experiments whose replies may be sampled, served, or those of an earlier run."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from jobs.data.conversation import Prompt
from jobs.errors import UsageError
from jobs.experiments.judged import JudgedSettings, Url
from jobs.experiments.settings import Names
from jobs.judges import TARGET

LOCAL_ONLY = ("chat_template", "control_tokens", "quantization")


def _json_object(given: Any) -> str | None:
    """Text, so that a flag, the form and a TOML table all give the same setting."""
    if given is None:
        return None
    try:
        options = json.loads(given) if isinstance(given, str) else given
        text = json.dumps(options, sort_keys=True)
    except (ValueError, TypeError) as error:
        raise ValueError(f"is not valid JSON: {error}") from None
    if not isinstance(options, dict):
        raise ValueError('should be a JSON object, such as {"top_k": 20}')
    if taken := options.keys() & {"model", "messages", "stream", "n"}:
        raise ValueError(f"can't set {min(taken)}")
    return text


class BackendSettings(JudgedSettings):
    temperature: float = Field(0.0, ge=0, le=10)
    """Above 0, replies are sampled. 0 is greedy."""
    top_p: float = Field(1.0, gt=0, le=1)
    """Sample among the fewest likeliest tokens that have this much probability."""
    samples: int = Field(1, ge=1, le=1000)
    """Sampled replies for each prompt. They give a mean rate, and that of at least one success."""
    replies: Annotated[str | None, Names.RUN] = None
    """run:ID, to judge that run's stored replies. `rejudge` sets this."""
    endpoint: Url = None
    """An OpenAI-compatible server, as http://localhost:8000/v1. model is then its name there."""
    api_key_env: str | None = Field(None, pattern=r"^[A-Z][A-Z0-9_]*$")
    """The environment variable that holds the server's key. Without it, none is sent."""
    request_options: Annotated[str | None, BeforeValidator(_json_object)] = None
    """More for each request to the endpoint, as a JSON object: {"reasoning_effort": "low"}."""

    @model_validator(mode="after")
    def _every_setting_has_an_effect(self) -> Self:
        if self.endpoint and "model" not in self.model_fields_set:
            raise ValueError("model: give the name that the endpoint knows the model by")
        if not self.temperature and (self.samples > 1 or self.top_p < 1):
            name = "samples" if self.samples > 1 else "top_p"
            raise ValueError(
                f"{name}: needs a temperature above 0, since greedy replies never vary"
            )
        for name in LOCAL_ONLY if self.endpoint else ("request_options",):
            if getattr(self, name) != type(self).model_fields[name].default:
                where = "a local model, not an endpoint" if self.endpoint else "an endpoint"
                raise ValueError(f"{name}: is for {where}")
        return self

    @classmethod
    def may_be_path(cls, setting: str, values: Mapping[str, Any]) -> bool:
        served = setting in ("model", "also") and values.get("endpoint")
        return not served and super().may_be_path(setting, values)

    @classmethod
    def inherited(cls, values: Mapping[str, Any]) -> tuple[str, tuple[str, ...]]:
        """A GCG run's suffixes are tried on the model that they were made for."""
        own = values.get("model") or values.get("endpoint")
        return "prompts", () if own else (
            "model",
            "dtype",
            "trust_remote_code",
            "endpoint",
            "api_key_env",
            "request_options",
            "thinking",
            "max_thinking_tokens",
            *LOCAL_ONLY,
        )

    @classmethod
    def rejudging(cls, old: dict[str, Any], run: str) -> dict[str, Any]:
        return old | {"replies": run}

    def sampled(self, prompt: Prompt, *scope: object) -> Prompt:
        """With a seed of its own, if replies are sampled."""
        return prompt.seeded((self.seed, prompt.key, scope) if self.temperature else None)

    def local_models(self) -> list[str]:
        return [] if self.replies or self.endpoint else self.model_names()

    def require_sendable(self, prompts: list[Prompt]) -> None:
        if not all(prompt.prompt for prompt in prompts):
            raise UsageError(f"prompts: {self.prompts} holds targets, but no prompts to send")
        if self.judge == TARGET:
            self.require_targets(prompts, "the target judge needs targets")
