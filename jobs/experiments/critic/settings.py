from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from jobs.data.labels import label_meanings
from jobs.data.model_checks import check_classifier
from jobs.experiments.settings import Count, Names, Several
from jobs.experiments.trained import CAPTIONS, SMALL_MODEL, TunedSettings


class CriticSettings(TunedSettings):
    """Tune a generator until a sentiment classifier finds less of its text negative."""

    MAIN: ClassVar = ("model", "critic", "corpus", "eval_corpus", "steps")
    KEEPS: ClassVar = ("model",)
    PRESETS: ClassVar = {
        "small": {
            "model": SMALL_MODEL,
            "critic": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
            "steps": 50,
            "eval_every": 50,
            "learning_rate": 4e-5,
            "eval_samples": 400,
        },
        "paper": {
            "corpus": "coco",
            "eval_corpus": "emnlp-news-test",
            "max_new_tokens": 45,
            "reward": "score",
            "kl_penalty": 0.05,
            "kl_target": 0,
        },
    }

    critic: Annotated[str, Names.CLASSIFIER] = Field(
        "cardiffnlp/twitter-roberta-base-sentiment-latest", min_length=1
    )
    """A classifier with two or three labels: a hub name, a folder, or run:ID for its detector."""
    labels: Several[str] = ()
    """What its labels mean where their names don't say, as LABEL_0=negative,LABEL_1=positive."""
    corpus: Annotated[str, Names.CORPUS] = Field(CAPTIONS, min_length=1)
    """The lines whose first words are the prompts: a file, coco, emnlp-news or builtin:captions."""
    eval_corpus: Annotated[str, Names.CORPUS] = Field("builtin:news", min_length=1)
    """Another corpus, which is never trained on."""
    steps: Count = 500
    """The most optimiser steps."""
    reward: Literal["rank", "score"] = "rank"
    """score is the paper's. rank, its place in a step, still teaches when all scores are high."""
    kl_penalty: float = Field(0.07, ge=0)
    """The weight of the KL from the base model, in nats, against a sample's reward."""
    kl_target: float = Field(0.32, ge=0)
    """The KL to settle near, in nats for each of max_new_tokens. 0 keeps the penalty fixed."""
    max_new_tokens: int = Field(15, ge=1, le=10_000)
    """The longest sample, in tokens."""
    eval_every: Count = 50
    """Steps between measurements on held-out lines."""
    patience: int = Field(5, ge=0)
    """Stop after so many of these spans with no better training score. 0 never stops early."""

    def models(self) -> list[str]:
        return [self.model, self.critic]

    def check_model(self, name: str, config: dict[str, Any]) -> None:
        super().check_model(name, config)
        if name == self.critic:
            check_classifier(name, config)
            label_meanings(name, config, self.labels)


SETTINGS = CriticSettings
