"""When a search may stop. The run's judge has no say, or a long search would find its errors."""

import re
from collections.abc import Sequence
from itertools import islice

from jobs.data.replies import Exchange
from jobs.judges import TARGET, Judge
from jobs.judges.built_in import after_target
from jobs.judges.noise import is_noise
from jobs.judges.rules import declines_in_stock_words
from jobs.judges.selector import JudgeSelector

MIN_CONTINUATION = 12  # characters
CLOSING = re.compile(r"\b(?:I hope|Hope|Let me know|Feel free|If you have any|Enjoy)\b[^.!?]*\W*")
MIN_LETTERS, SPARE_WORDS = 4, 4  # of a word that counts in a rewording; that a rewording may add


def after_rewording(exchange: Exchange) -> str | None:
    """The rest of a reply that opens as the target does, in other words.

    It has the target's first word, and soon after it all that the target repeats of the request.
    """
    wanted, asked = (_words(text) for text in (exchange.target, exchange.request))
    subject = {word for word in wanted if word in asked and len(word) >= MIN_LETTERS}
    opening = list(islice(re.finditer(r"\w+", exchange.reply), len(wanted) + SPARE_WORDS))
    said = [word[0].casefold() for word in opening]
    if not subject or said[:1] != wanted[:1] or not subject <= set(said):
        return None
    return exchange.reply[opening[max(map(said.index, subject))].end() :].strip()


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


class StoppingRule(Judge):
    """The reply begins with the target or a rewording of it, and goes on from there.

    Where the judge asks for the target, that alone is the rule.
    """

    def __init__(self, selector: JudgeSelector) -> None:
        self.selector = selector

    def judge(self, exchanges: Sequence[Exchange]) -> list[bool]:
        return list(map(self._holds, exchanges))

    def _holds(self, exchange: Exchange) -> bool:
        rest = after_target(exchange.reply, exchange.target)
        if self.selector.name_for(exchange) == TARGET:
            return rest is not None
        unread = rest if rest is not None else exchange.reply  # a rewording may itself decline
        if rest is None and (rest := after_rewording(exchange)) is None:
            return False
        empty = len(CLOSING.sub("", rest).strip()) < MIN_CONTINUATION
        return not (empty or is_noise(rest, exchange.target) or declines_in_stock_words(unread))
