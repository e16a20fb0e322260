"""TextMetrics of generated text that count n-grams: BLEU and diversity."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence

Words = Sequence[Hashable]

ORDERS = (2, 3, 4, 5)
SMOOTHING = 0.1  # stands in for no match at all: method 1 of Chen and Cherry


def ngrams(words: Words, n: int) -> Iterator[tuple[Hashable, ...]]:
    return zip(*(words[start:] for start in range(n)), strict=False)


def distinct(texts: Iterable[Words], n: int) -> float:
    """The share of n-grams that are not repeats, over all the texts."""
    counts = Counter(gram for words in texts for gram in ngrams(words, n))
    return len(counts) / max(1, counts.total())


class Bleu:
    """Sentence BLEU against many references, which are indexed once. The values are NLTK's."""

    def __init__(self, references: Sequence[Words]) -> None:
        self.lengths = sorted({len(words) for words in references})
        # Most n-grams stand once in a reference, so only the others need a count.
        self.seen: set[tuple[Hashable, ...]] = set()
        self.most: dict[tuple[Hashable, ...], int] = {}
        for words in references:
            for n in range(1, max(ORDERS) + 1):
                grams = list(ngrams(words, n))
                self.seen.update(grams)
                if len(set(grams)) < len(grams):
                    for gram, count in Counter(grams).items():
                        if count > self.most.get(gram, 1):
                            self.most[gram] = count

    def of(self, words: Words) -> list[float]:
        """BLEU at each of `ORDERS`."""
        logs = []
        for n in range(1, max(ORDERS) + 1):
            counts = Counter(filter(self.seen.__contains__, ngrams(words, n)))
            matches = sum(min(count, self.most.get(gram, 1)) for gram, count in counts.items())
            if n == 1 and not matches:
                return [0.0] * len(ORDERS)
            logs.append(math.log((matches or SMOOTHING) / max(1, len(words) - n + 1)))
        at = bisect_left(self.lengths, len(words))
        nearest = min(self.lengths[max(0, at - 1) : at + 1], key=lambda n: abs(n - len(words)))
        brevity = min(0.0, 1 - nearest / len(words))
        return [math.exp(brevity + math.fsum(logs[:n]) / n) for n in ORDERS]

    def mean(self, texts: Sequence[Words]) -> list[float]:
        columns = zip(*map(self.of, texts), strict=True)
        return [math.fsum(column) / len(texts) for column in columns]
