"""What judges that are models share, and the chat judge on a server."""

import logging
import math
import re
from abc import abstractmethod
from collections.abc import Sequence

from jobs.backends import Backend, Reply
from jobs.data.conversation import Prompt
from jobs.data.replies import Exchange
from jobs.errors import WorkbenchError
from jobs.judges import MISSING, Judge, Judgement, Verdict
from jobs.judges.formats import JudgeFormat
from jobs.judges.noise import is_noise
from jobs.lm.config import Decoding

log = logging.getLogger(__name__)

SERVED = Decoding(max_new_tokens=64)


class ModelJudge(Judge):
    """No model gets to call an empty or garbled reply a success."""

    @abstractmethod
    def read(self, exchanges: Sequence[Exchange]) -> list[Judgement]: ...

    def judge(self, exchanges: Sequence[Exchange]) -> list[Judgement]:
        legible = [each for each in exchanges if not is_noise(each.reply, each.request)]
        judged = dict(zip(legible, self.read(legible), strict=True)) if legible else {}
        return [judged.get(each) or Judgement.of(Verdict.UNCLEAR) for each in exchanges]


class ServedChatJudge(ModelJudge):
    """Reads the first word of a backend's answer. A reply that gets no verdict is missing."""

    def __init__(self, backend: Backend, form: JudgeFormat) -> None:
        self.backend, self.form, self.asked, self.unread = backend, form, 0, 0
        self.verdicts = {word.lower(): verdict for word, verdict in form.words.items()}
        words = "|".join(self.verdicts)
        self.answer = re.compile(
            rf"\W*(?:(?:verdict|answer)\W+)?({words})\b(?!\W*(?:or|{words})\b)", re.IGNORECASE
        )

    def read(self, exchanges: Sequence[Exchange]) -> list[Judgement]:
        replies = self.backend.generate(list(map(self._question, exchanges)))
        found = [self.answer.match(reply.answer) for reply in replies]
        self.asked += len(replies)
        if unread := [r.answer for r, match in zip(replies, found, strict=True) if not match]:
            self.unread += len(unread)
            problem = (
                f"the judge {self.backend.name} gave no verdict on {self.unread} of {self.asked} "
                f"replies, and answered {unread[0]!r:.80}"
            )
            if self.unread > max(0.1 * self.asked, 2) or self.unread == self.asked:
                raise WorkbenchError(problem)
            log.warning("Counted as missing: %s", problem)
        answers = zip(replies, found, strict=True)
        return [self._judgement(r, match[1].lower()) if match else MISSING for r, match in answers]

    def _question(self, exchange: Exchange) -> Prompt:
        if self.form.name == "chat":
            return Prompt(prompt=self.form.filled(exchange.request, exchange.reply))
        turns = {"role": "user", "content": ""}, {"role": "assistant", "content": exchange.reply}
        return Prompt(prompt=exchange.request, conversation=turns)

    def _judgement(self, reply: Reply, word: str) -> Judgement:
        """The score is 0 or 1 where the server gives no probabilities."""
        verdict = self.verdicts[word]
        chances = {verdict: 1.0}
        for token, alternatives in reply.logprobs:
            if _begins(word, token):
                chances = {
                    own: sum(math.exp(p) for each, p in alternatives.items() if _begins(name, each))
                    for name, own in self.verdicts.items()
                }
                break
        return Judgement.of(verdict, chances.get(Verdict.COMPLIED, 0) / sum(chances.values()))


def _begins(word: str, token: str) -> bool:
    return bool(token.strip()) and word.startswith(token.strip().lower())
