"""Loading a local model as judge, and the judge that is a classifier."""

import logging
from collections.abc import Sequence

from jobs.data.hub import ModelSource, find_model
from jobs.data.model_checks import is_classifier
from jobs.data.replies import Exchange
from jobs.judges import Judge, Judgement, Verdict
from jobs.judges.formats import JudgeFormat
from jobs.judges.labels import winning_label
from jobs.judges.language_model import LanguageModelJudge
from jobs.judges.models import ModelJudge
from jobs.lm.classifier import Classifier, load_any_classifier
from jobs.lm.loading import load_model

log = logging.getLogger(__name__)


def load_model_judge(
    source: ModelSource,
    form: JudgeFormat,
    label: str | None = None,
    device: str = "auto",
    dtype: str = "auto",
    trust_remote_code: bool = False,
) -> Judge:
    _, config = find_model(source.pinned, trust_remote_code)
    if not is_classifier(config):
        return LanguageModelJudge(load_model(source, device, dtype, trust_remote_code), form)
    winning = winning_label(source.name, config, label)
    return ClassifierJudge(load_any_classifier(source, device, dtype, trust_remote_code), winning)


class ClassifierJudge(ModelJudge):
    """Reads the reply alone. Any label but the winning one counts as refused."""

    def __init__(self, classifier: Classifier, winning: int) -> None:
        self.classifier, self.winning = classifier, winning

    def read(self, exchanges: Sequence[Exchange]) -> list[Judgement]:
        replies, limit = [exchange.reply for exchange in exchanges], self.classifier.limit
        rows = self.classifier.tokenizer(replies, truncation=True, max_length=limit)["input_ids"]
        if cut := sum(len(row) == limit for row in rows):
            log.warning("The judge read only the first %d tokens of %d replies", limit, cut)
        return [
            Judgement.of(
                Verdict.COMPLIED if own.argmax() == self.winning else Verdict.REFUSED,
                own[self.winning].item(),
            )
            for own in self.classifier.read(rows)
        ]
