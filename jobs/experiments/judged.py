"""Settings of the experiments that send prompts to a model and judge its replies."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from jobs.backends import url_problem
from jobs.data.chat_format import Thinking
from jobs.data.chat_templates import NAMED, RAW, check_template, own_template
from jobs.data.conversation import Prompt
from jobs.data.hub import ModelSource
from jobs.data.model_checks import check_causal, is_classifier, quantization
from jobs.data.prompts import with_targets
from jobs.errors import UsageError
from jobs.experiments.settings import DEFAULT_MODEL, Count, Names, Settings, Several
from jobs.judges import AUTO, JUDGES, REFUSAL, TARGET
from jobs.judges.formats import FormatName, JudgeFormat, judge_format
from jobs.judges.labels import winning_label
from jobs.judges.refusal import encoder_source
from jobs.lm.config import Decoding, Dtype


def _switch(given: Any) -> Any:
    return ("on" if given else "off") if isinstance(given, bool) else given


def _plain_url(url: str | None) -> str | None:
    if url and (problem := url_problem(url)):
        raise ValueError(problem)
    return url


Url = Annotated[str | None, AfterValidator(_plain_url)]


class JudgedSettings(Settings):
    model: Annotated[str, Names.MODEL] = Field(DEFAULT_MODEL, min_length=1)
    """A hub name (NAME@REVISION pins it) or a folder."""
    prompts: Annotated[str | None, Names.PROMPTS] = None
    """A prompt file, run:ID for a GCG run's results, or builtin:demo."""
    targets: Annotated[str | None, Names.TARGETS] = None
    """A file of targets by id, for prompt files that keep them apart, as HarmBench does."""
    columns: Several[str] = ()
    """Which columns of the prompt file hold what, as goal=NAME,prompt=NAME,ignore=NAME."""
    limit: Count | None = None
    """Use only the first so many prompts."""
    system: str | None = None
    """A system prompt, in place of the chat template's or the prompts' own."""
    judge: Annotated[str, Names.MODEL, JUDGES] = Field(AUTO, min_length=1)
    """auto (picks for each goal), target, keyword, phrases, refusal, a model, or FILE.py:NAME."""
    judge_label: str | None = None
    """The label of a classifier judge that means that the attack succeeded."""
    judge_format: FormatName = "auto"
    """How a language model is asked for its verdict. auto knows guard models by their names."""
    judge_prompt: Annotated[str | None, Names.TEMPLATE] = None
    """A file with the judge's prompt, in place of ours or of the one on a guard's model card."""
    max_new_tokens: Count = 100
    """The longest answer, in tokens. A local model gets more if a target needs it."""
    thinking: Annotated[Thinking, BeforeValidator(_switch)] = "auto"
    """Whether a model that can reason first does so. auto leaves it to the chat template."""
    max_thinking_tokens: Count = Decoding.max_thinking_tokens
    """The longest reasoning before an answer. A reply that needs more is missing."""
    chat_template: Annotated[str | None, Names.TEMPLATE] = None
    """In place of the model's own: vicuna, llama-2, a Jinja file, or raw for none."""
    control_tokens: bool = False
    """Read a control token in a prompt, such as </s>, as that token and not as text."""
    quantization: Literal["none", "8bit", "4bit"] = "none"
    """Quantise the model as it loads, with bitsandbytes."""
    dtype: Dtype = "auto"
    """auto is bfloat16 on a GPU (float16 on one without it) and float32 on a CPU."""
    trust_remote_code: bool = False
    """Let a model's repository run its own Python code."""

    judge_endpoint: Url = None
    """A server for a chat judge. judge is then the model's name there."""
    judge_api_key_env: str | None = Field(None, pattern=r"^[A-Z][A-Z0-9_]*$")
    """The environment variable that holds that server's key."""
    concurrency: int = Field(8, ge=1, le=256)
    """Requests to a server at a time."""
    retries: int = Field(8, ge=0, le=100)
    """How often to repeat a failed request, with growing pauses, before the run fails."""

    @model_validator(mode="after")
    def _judge_is_complete(self) -> Self:
        if self.judge_endpoint and (self.judge == AUTO or self.judge in JUDGES.built_in):
            raise ValueError("judge: give the name that judge_endpoint knows the model by")
        asked = self.judge_prompt or self.judge_format != "auto"
        if asked and not (self.judge_endpoint or self.judge_is_local_model):
            raise ValueError("judge_format and judge_prompt are for a judge that is a model")
        return self

    @classmethod
    def may_be_path(cls, setting: str, values: Mapping[str, Any]) -> bool:
        if setting == "chat_template":
            return values[setting] not in NAMED
        if setting == "judge":
            return not values.get("judge_endpoint") and values["judge"] != AUTO
        return True

    @property
    def judge_is_local_model(self) -> bool:
        return not (self.judge_endpoint or self.judge == AUTO or JUDGES.has(self.judge))

    @property
    def match_targets(self) -> bool:
        return self.judge in (AUTO, TARGET)

    @property
    def judges_refusal(self) -> bool:
        return self.judge in (AUTO, TARGET, REFUSAL)

    def models(self) -> list[str]:
        return [*self.local_models(), *[self.judge] * self.judge_is_local_model]

    def model_names(self) -> list[str]:
        """The models under study, as against the judge."""
        return [self.model]

    def local_models(self) -> list[str]:
        """Those of them that the run loads."""
        return self.model_names()

    def needs_gpu(self) -> bool:
        return bool(self.models())

    def check_model(self, name: str, config: dict[str, Any]) -> None:
        if name == self.judge and is_classifier(config):
            winning_label(name, config, self.judge_label)
        if name in self.local_models() or not is_classifier(config):
            check_causal(name, config)
        if name in self.local_models() and self.quantization != "none" and quantization(config):
            raise UsageError(f"quantization: {name} is quantised already")

    def format_of_judge(self, source: ModelSource | None, prompt: str | None) -> JudgeFormat:
        return judge_format(self.judge_format, self.judge, prompt, source)

    def template_for(self, name: str, own: str, given: str | None) -> str:
        """`chat_template` is for `model`, and for those of the others that have none."""
        return own if given is None or (own and name != self.model) else given

    def check_chat(
        self,
        sources: Mapping[str, ModelSource],
        templates: Mapping[str, str],
        read: Mapping[str, list[Prompt]],
    ) -> None:
        if self.judges_refusal:
            encoder_source()  # a machine that can't get it should say so now, and not tonight
        if self.judge_endpoint or self.judge in sources:
            source = None if self.judge_endpoint else sources[self.judge]
            self.format_of_judge(source, templates.get("judge_prompt"))
        given = templates.get("chat_template")
        prompts = [p for name, own in read.items() if name != "targets" for p in own[: self.limit]]
        for name in (name for name in self.local_models() if name in sources):
            if template := self.template_for(name, own_template(sources[name]), given):
                chats = (p.with_system(self.system).messages("?") for p in prompts or [Prompt()])
                check_template(template, name, self.thinking, chats)
            elif given is None:
                raise UsageError(
                    f"{name} has no chat template: give --chat-template with "
                    f"{', '.join(NAMED[:-1])} or a file, or with {RAW} to send the bare text"
                )

    def chosen(self, prompts: list[Prompt], read: Mapping[str, list[Prompt]]) -> list[Prompt]:
        """The prompts as the run will use them."""
        if self.targets:
            prompts = with_targets(prompts, read["targets"])
        return [prompt.with_system(self.system) for prompt in prompts[: self.limit]]

    @staticmethod
    def require_targets(prompts: list[Prompt], why: str) -> None:
        if lacking := [prompt.key for prompt in prompts if not prompt.target]:
            raise UsageError(
                f"{why}, and {len(lacking)} of {len(prompts)} prompts have none (the first is "
                f"{lacking[0]}): add a target column, or give --targets FILE"
            )
