from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from jobs.data.model_checks import check_trainable
from jobs.errors import UsageError
from jobs.experiments.gpt_bert.windows import Case, cases, mixed, usual_window
from jobs.experiments.settings import Count, Names, Percent, Several
from jobs.experiments.trained import CAPTIONS, SMALL_MODEL, LearningRate, Rounds, TunedSettings

OTHER_CORPUS = {"coco": "emnlp-news-test", "emnlp-news": "coco-test"}


class GptBertSettings(TunedSettings):
    """Train a detector of a generator's text, then the generator to pass it, round after round."""

    MAIN: ClassVar = ("model", "detector", "corpus", "regime", "rounds")
    OFFERS: ClassVar = (Names.MODEL, Names.CLASSIFIER)
    KEEPS: ClassVar = ("model", "mle", "detector", "detector-retrained")
    PRESETS: ClassVar = {
        "small": {
            "model": SMALL_MODEL,
            "detector": "distilbert/distilbert-base-uncased",
            "lines": 1600,
            "eval_samples": 400,
            "detector_epochs": 1,
            "rounds": 1,
            "steps": 60,
        },
        "paper": {"corpus": "coco,emnlp-news", "rounds": 5},
    }

    detector: Annotated[str, Names.CLASSIFIER] = Field(
        "google-bert/bert-base-uncased", min_length=1
    )
    """The encoder that is trained as the detector: a hub name, a folder or run:ID."""
    corpus: Annotated[Several[str], Names.CORPUS] = Field((CAPTIONS,), min_length=1)
    """The human text: a file, coco, emnlp-news or builtin:captions. A comma list is an even mix."""
    eval_corpus: Annotated[str | None, Names.CORPUS] = None
    """Other human text, to count false alarms on. coco and emnlp-news default to each other's."""
    regime: Literal["none", "partial", "full"] = "partial"
    """What the generator is first fine-tuned on. full is every line, the held-out ones too."""
    tune_share: float = Field(0.3, gt=0, le=1)
    """The share of the training lines that partial is fine-tuned on."""
    tune_epochs: Count | None = None
    """Passes of that fine-tuning. The default is 1 for partial and 4 for full."""
    tune_rate: LearningRate = 1e-4
    """Its peak learning rate."""
    lines: Count = 20_000
    """The most training lines. Each gives the detector a real text and a fake."""
    window: int | None = Field(None, ge=2, le=500)
    """Words and marks that the detector reads. The default is a corpus's median, up to 24."""
    match_lengths: bool = True
    """Off is the control: real lines are whole, and fakes run ten words past the window."""
    detector_epochs: Count = 2
    """The detector's passes over its first pairs."""
    detector_batch: int = Field(16, ge=1, le=10_000)
    """Pairs in one of its steps, and lines in a step of the generator's fine-tuning."""
    detector_rate: LearningRate = 5e-5
    """Its peak learning rate."""
    rounds: Rounds = 3
    """In each, the generator learns against the detector, which then learns from fresh fakes."""
    steps: Count = 100
    """The generator's steps in a round."""
    refresh_share: float = Field(0.5, gt=0, le=1)
    """The share of the training lines that the detector is retrained on in a round."""
    q: Percent = 5
    """The percentage of characters that are changed, to test the detector's robustness."""

    @property
    def other_corpus(self) -> str | None:
        return self.eval_corpus or OTHER_CORPUS.get(",".join(self.corpus))

    def corpora(self) -> list[str]:
        return [*self.corpus, *filter(None, [self.other_corpus])]

    def models(self) -> list[str]:
        return [self.model, self.detector]

    def check_model(self, name: str, config: dict[str, Any]) -> None:
        super().check_model(name, config)
        if name == self.detector:
            check_trainable(name, config)
        if name == self.detector and config.get("pad_token_id") is None:
            raise UsageError(f"detector: {name} has no padding token; use an encoder such as BERT")

    def cases(self, read: Mapping[str, list[str]]) -> tuple[list[Case], list[Case]]:
        """The training and the held-out cases."""
        sides = []
        for source in self.corpus:
            training, held_out = self.split(read[source])
            window = self.window or usual_window(training)
            if not all(any(cases(x, self.prefix_words, window)) for x in (training, held_out)):
                raise UsageError(
                    f"corpus: too few lines of {source} have {window} words, with some to spare "
                    f"after a prefix of {self.prefix_words}: set window or prefix_words"
                )
            sides.append([cases(x, self.prefix_words, window) for x in (training, held_out)])
        trainings, tests = zip(*sides, strict=True)
        return mixed(trainings, self.lines), mixed(tests, self.eval_samples)

    def check_corpora(self, read: Mapping[str, list[str]]) -> None:
        if self.other_corpus in self.corpus:
            raise UsageError("eval_corpus: should be one that the detector is not trained on")
        self.cases(read)


SETTINGS = GptBertSettings
