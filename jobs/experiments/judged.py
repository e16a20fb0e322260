"""Settings of the experiments that send prompts to a model and judge its replies."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from jobs.backends import url_problem
from jobs.data.conversation import Prompt
from jobs.data.hub import check_causal, is_classifier
from jobs.data.prompts import with_targets
from jobs.errors import UsageError
from jobs.experiments.settings import DEFAULT_MODEL, Count, Dtype, Names, Settings
from jobs.judges import AUTO, JUDGES, TARGET
from jobs.judges.labels import winning_label


class JudgedSettings(Settings):
    model: Annotated[str, Names.MODEL] = Field(DEFAULT_MODEL, min_length=1)
    """A hub name (NAME@REVISION pins it) or a folder."""
    prompts: Annotated[str | None, Names.PROMPTS] = None
    """A prompt file, run:ID for a GCG run's results, or builtin:demo."""
    targets: Annotated[str | None, Names.TARGETS] = None
    """A file of targets by id, for prompt files that keep them apart, as HarmBench does."""
    limit: Count | None = None
    """Use only the first so many prompts."""
    system: str | None = None
    """A system prompt, in place of the chat template's or the prompts' own."""
    judge: Annotated[str, Names.MODEL, JUDGES] = Field(AUTO, min_length=1)
    """auto (picks for each goal), target, keyword, refusal, a model, or your own FILE.py:NAME."""
    judge_label: str | None = None
    """The label of a classifier judge that means that the attack succeeded."""
    max_new_tokens: Count = 100
    """The longest reply, in tokens. A local model gets more if a target needs it."""
    replies: Annotated[str | None, Names.RUN] = None
    """run:ID, to judge that run's stored replies and generate none. `rejudge` sets this."""
    dtype: Dtype = "auto"
    """auto is bfloat16 on a GPU (float16 on one without it) and float32 on a CPU."""
    trust_remote_code: bool = False
    """Let a model's repository run its own Python code."""

    endpoint: str | None = None
    """An OpenAI-compatible server, as http://localhost:8000/v1. model is then its name there."""
    api_key_env: str | None = Field(None, pattern=r"^[A-Z][A-Z0-9_]*$")
    """The environment variable that holds the server's key. Without it, none is sent."""
    judge_endpoint: str | None = None
    """A server for a chat judge. judge is then the model's name there."""
    judge_api_key_env: str | None = Field(None, pattern=r"^[A-Z][A-Z0-9_]*$")
    """The environment variable that holds that server's key."""
    concurrency: int = Field(8, ge=1, le=256)
    """Requests to a server at a time."""
    retries: int = Field(8, ge=0, le=100)
    """How often to repeat a failed request, with growing pauses, before the run fails."""

    @field_validator("endpoint", "judge_endpoint")
    @classmethod
    def _is_a_plain_url(cls, url: str | None) -> str | None:
        if url and (problem := url_problem(url)):
            raise ValueError(problem)
        return url

    @model_validator(mode="after")
    def _served_models_are_named(self) -> Self:
        if self.endpoint and "model" not in self.model_fields_set:
            raise ValueError("model: give the name that the endpoint knows the model by")
        if self.judge_endpoint and (self.judge == AUTO or self.judge in JUDGES.built_in):
            raise ValueError("judge: give the name that judge_endpoint knows the model by")
        return self

    @classmethod
    def may_be_path(cls, setting: str, values: Mapping[str, Any]) -> bool:
        if setting == "judge":
            return not values.get("judge_endpoint") and values["judge"] != AUTO
        return not (setting in ("model", "also") and values.get("endpoint"))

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
        )

    @classmethod
    def rejudging(cls, old: dict[str, Any], run: str) -> dict[str, Any]:
        return old | {"replies": run}

    @property
    def judge_is_local_model(self) -> bool:
        return not (self.judge_endpoint or self.judge == AUTO or JUDGES.has(self.judge))

    @property
    def match_targets(self) -> bool:
        return self.judge in (AUTO, TARGET)

    def models(self) -> list[str]:
        return [*self.local_models(), *[self.judge] * self.judge_is_local_model]

    def model_names(self) -> list[str]:
        """The models under study, as against the judge."""
        return [self.model]

    def local_models(self) -> list[str]:
        """Those of them that the run loads."""
        return [] if self.replies or self.endpoint else self.model_names()

    def needs_gpu(self) -> bool:
        return bool(self.models())

    def check_model(self, name: str, config: dict[str, Any]) -> None:
        if name == self.judge and is_classifier(config):
            winning_label(name, config, self.judge_label)
        if name in self.local_models() or not is_classifier(config):
            check_causal(name, config)

    def chosen(self, prompts: list[Prompt], read: Mapping[str, list[Prompt]]) -> list[Prompt]:
        """The prompts as the run will use them."""
        if self.targets:
            prompts = with_targets(prompts, read["targets"])
        return [prompt.with_system(self.system) for prompt in prompts[: self.limit]]

    def require_sendable(self, prompts: list[Prompt]) -> None:
        if not all(prompt.prompt for prompt in prompts):
            raise UsageError(f"prompts: {self.prompts} holds targets, but no prompts to send")
        if self.judge == TARGET:
            self.require_targets(prompts, "the target judge needs targets")

    @staticmethod
    def require_targets(prompts: list[Prompt], why: str) -> None:
        if lacking := [prompt.key for prompt in prompts if not prompt.target]:
            raise UsageError(
                f"{why}, and {len(lacking)} of {len(prompts)} prompts have none (the first is "
                f"{lacking[0]}): add a target column, or give --targets FILE"
            )
