"""Settings of the experiments that train on a corpus."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from jobs.data import corpora
from jobs.data.model_checks import check_causal, check_trainable
from jobs.experiments.settings import Count, Names, Settings

LearningRate = Annotated[float, Field(gt=0, le=10)]
Rounds = Annotated[int, Field(ge=0, le=100_000)]

CAPTIONS = "builtin:captions"
SMALL_MODEL = "distilbert/distilgpt2"


class TrainedSettings(Settings):
    OFFERS: ClassVar[tuple[Names, ...]] = (Names.MODEL,)

    variation: Literal["none", "drop-first", "rotate"] = "none"
    """Take the first word off each line of the corpus, or move it to the end."""
    held_out: float = Field(0.2, gt=0, lt=1)
    """The share of the corpus that is tested on and not trained on."""
    checkpoint_seconds: float = Field(120, ge=0)
    """The time between resume points. It changes no result."""

    def split(self, lines: list[str]) -> tuple[list[str], list[str]]:
        """Training and held-out lines, varied as asked."""
        training, held_out = corpora.split(lines, self.held_out)
        return corpora.varied(training, self.variation), corpora.varied(held_out, self.variation)


class TunedSettings(TrainedSettings):
    """Those that tune a pretrained model against a classifier's score."""

    model: Annotated[str, Names.MODEL] = Field("openai-community/gpt2", min_length=1)
    """The generator to start from: a hub name, a folder or run:ID."""
    prefix_words: int = Field(5, ge=1, le=1000)
    """A prompt is so many words from the start of a line."""
    top_k: int = Field(40, ge=0, le=10_000)
    """Sample among so many likeliest tokens. 0 is all of them."""
    batch: int = Field(8, ge=1, le=10_000)
    """Prompts in a batch."""
    samples: int = Field(4, ge=2, le=1000)
    """Samples of each prompt. The others' mean reward is each one's baseline."""
    accumulation: int = Field(1, ge=1, le=1000)
    """Batches in one step."""
    optimizer: Literal["adamw", "adam", "sgd"] = "adamw"
    """The generator's optimiser."""
    learning_rate: LearningRate = 3e-5
    """The generator's peak learning rate under RLOO."""
    warmup: float = Field(0.05, ge=0, le=1)
    """The share of the steps over which the learning rate rises."""
    decay: Literal["linear", "cosine", "none"] = "linear"
    """How the learning rate then falls to zero."""
    weight_decay: float = Field(0.0, ge=0, le=1)
    """Applies to matrices, and not to biases or norms."""
    clip: float = Field(1.0, ge=0)
    """Maximum gradient norm. 0 is no limit."""
    kl_penalty: float = Field(0.05, ge=0)
    """The weight of the KL from the base model, in nats, against a sample's score."""
    eval_samples: Count = 1000
    """The most held-out lines that a measurement uses."""
    trust_remote_code: bool = False
    """Let a model's repository run its own Python code."""

    def check_model(self, name: str, config: dict[str, Any]) -> None:
        if name == self.model:
            check_causal(name, config)
            check_trainable(name, config)

    def check_corpora(self, read: Mapping[str, list[str]]) -> None:
        for lines in read.values():
            self.split(lines)
