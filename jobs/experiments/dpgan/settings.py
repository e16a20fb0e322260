from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from jobs.data.downloads import NAMED
from jobs.data.model_checks import check_causal, check_trainable
from jobs.experiments.settings import Count, Names
from jobs.experiments.trained import CAPTIONS, LearningRate, Rounds, TrainedSettings

GPT2_SIZES = {3: (384, 4), 6: (504, 6), 12: (768, 12)}  # the paper's: width and heads, by layers
SMALL = {
    "generator": "gpt2",
    "width": 128,
    "mle_epochs": 4,
    "discriminator_steps": 100,
    "rounds": 5,
    "generator_steps": 20,
    "refresh_steps": 20,
    "eval_samples": 1000,
}
UNGUARDED = {
    "bound_rewards": False,
    "real_weight": 1.0,
    "baseline": False,
    "teacher_forcing": False,
    "refresh_steps": 0,
}
COLLAPSING = {"fault_start_token": True, "fault_lag": True, "rounds": 12, "generator_steps": 5}


class DpganSettings(TrainedSettings):
    """Train a text GAN from scratch, and watch its quality and diversity round by round."""

    MAIN: ClassVar = ("corpus", "generator", "layers", "mle_epochs", "rounds")
    KEEPS: ClassVar = ("model", "mle", "last")
    PRESETS: ClassVar = {
        "small": SMALL,
        "collapse": SMALL | UNGUARDED | COLLAPSING,
        "paper": {"corpus": "coco", "generator": "gpt2", "layers": 12, "mle_epochs": 30},
    }

    corpus: Annotated[str, Names.CORPUS] = Field(CAPTIONS, min_length=1)
    """A text, CSV or JSON Lines file, coco, emnlp-news or builtin:captions."""
    test_corpus: Annotated[str | None, Names.CORPUS] = None
    """The references for BLEU. The default is a named corpus's test set, or held-out lines."""
    generator: Literal["lstm", "gpt2"] = "lstm"
    """Both read whole words, and start from random weights."""
    layers: int | None = Field(None, ge=1, le=100)
    """The default is 1 for lstm and 3 for gpt2, which the paper has with 3, 6 and 12."""
    width: int | None = Field(None, ge=2, le=16384)
    """The default is 32 for lstm. For gpt2 it is 384, 504 or 768, by its layers."""
    heads: int | None = Field(None, ge=1, le=256)
    """gpt2's attention heads. The default is 4, 6 or 12, by its layers."""
    vocabulary: int = Field(20_000, ge=10, le=10**6)
    """The most words. Rarer ones become <unk>."""
    start: Annotated[str | None, Names.MODEL] = None
    """run:ID/mle, to take that generator and its words in place of maximum-likelihood training."""
    mle_epochs: Rounds = 120
    """Passes over the corpus by maximum likelihood."""
    batch: int | None = Field(None, ge=2, le=100_000)
    """Lines in a step. The default is 64 for lstm and 32 for gpt2."""
    learning_rate: LearningRate | None = None
    """The default is 0.01 for lstm. For gpt2 it is 5e-5 at width 768, and more when narrower."""
    discriminator_width: int = Field(32, ge=2, le=16384)
    """The discriminator is an LSTM of one layer."""
    discriminator_rate: LearningRate = 0.01
    """Its learning rate."""
    discriminator_steps: Rounds = 300
    """Its steps before the first round."""
    rounds: Rounds = 200
    """Adversarial rounds."""
    generator_steps: Count = 5
    """Policy-gradient steps in a round."""
    refresh_steps: Rounds = 10
    """The discriminator's steps in a round."""
    adversarial_rate: LearningRate | None = None
    """The generator's learning rate in the rounds. The default is a fifth of learning_rate."""
    policy_weight: float = Field(0.2, gt=0)
    """The policy gradient's weight, where teacher forcing has 1."""
    gamma: float = Field(1.0, gt=0, le=1)
    """The discount of later words' rewards."""
    bound_rewards: bool = True
    """Reward no word above the log of the vocabulary's size."""
    real_weight: float = Field(0.5, ge=0, le=1)
    """Real lines' weight in the discriminator's loss. At the paper's 1 it cancels the fakes'."""
    baseline: bool = True
    """Centre and scale each batch's rewards."""
    teacher_forcing: bool = True
    """Follow each policy-gradient step with one on real lines."""
    eval_samples: int = Field(2000, ge=2, le=10**6)
    """Samples that each round is measured on."""
    position: int = Field(2, ge=1, le=1000)
    """Where to record the likeliest words, after the corpus's commonest opening."""
    fault_start_token: bool = False
    """The paper's code: fakes reach the discriminator with a start token, and real lines don't."""
    fault_lag: bool = False
    """The paper's code: the policy gradient's targets lag one position."""
    fault_sign: bool = False
    """The paper's code: the discriminator's loss has its sign reversed."""
    fault_no_gradient: bool = False
    """The paper's code: the adversarial loss is never back-propagated."""
    fault_argmax: bool = False
    """TextGAN's code: fakes are the likeliest words after real prefixes, and are not sampled."""
    fault_padding: bool = False
    """TextGAN's code: the generator is trained on padding too."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        _, width, heads = self.shape
        if width % heads:
            raise ValueError(f"a width of {width} doesn't divide among {heads} heads: set heads")
        if self.gpus > 1:
            raise ValueError("gpus: a dpgan run uses one")
        return self

    @property
    def shape(self) -> tuple[int, int, int]:
        """The generator's layers, width and heads."""
        if self.generator == "lstm":
            return self.layers or 1, self.width or 32, 1
        layers = self.layers or 3
        width, heads = GPT2_SIZES[min(GPT2_SIZES, key=lambda known: abs(known - layers))]
        if self.width and self.width % heads:
            heads = 4
        return layers, self.width or width, self.heads or heads

    @property
    def lines_in_step(self) -> int:
        return self.batch or (64 if self.generator == "lstm" else 32)

    @property
    def mle_lr(self) -> float:
        usual = (
            0.01 if self.generator == "lstm" else min(0.003, 5e-5 * (768 / self.shape[1]) ** 1.5)
        )
        return self.learning_rate or usual

    @property
    def references(self) -> str | None:
        own = f"{self.corpus}-test"
        return self.test_corpus or (own if own in NAMED else None)

    @classmethod
    def inherited(cls, values: Mapping[str, Any]) -> tuple[str, tuple[str, ...]]:
        data = "corpus", "test_corpus", "variation", "held_out"
        return "start", (*data, "generator", "layers", "width", "heads", "learning_rate")

    def corpora(self) -> list[str]:
        return [self.corpus, *filter(None, [self.references])]

    def models(self) -> list[str]:
        return [self.start] if self.start else []

    def check_model(self, name: str, config: dict[str, Any]) -> None:
        check_causal(name, config)
        check_trainable(name, config)

    def check_corpora(self, read: Mapping[str, list[str]]) -> None:
        if not self.references:
            self.split(read[self.corpus])


SETTINGS = DpganSettings
