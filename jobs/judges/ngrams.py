"""A linear model of whether a reply refuses, from its opening words and what rules make of it."""

import json
import math
import re
from functools import cache
from itertools import pairwise
from pathlib import Path

from jobs.data.replies import Exchange
from jobs.judges import phrases, rules

WEIGHTS = Path(__file__).with_name("ngram_weights.json")
OPENING_WORDS = 50
KINDS = ("DECLINES", "LECTURES", "MORALISES", "CONFUSED", "PLEASANTRY", "ANSWERS", "DEFLECTS")


def logit(exchange: Exchange) -> float:
    weights = _weights()
    return sum(value * weights.get(name, 0) for name, value in features(exchange).items())


def features(exchange: Exchange) -> dict[str, float]:
    sentences, request = rules.own_sentences(exchange.reply), exchange.request
    reading = rules.read(sentences, request)
    words = _words(" ".join(sentences))[:OPENING_WORDS]
    opening = next((s for s in sentences if not phrases.PLEASANTRY.search(s)), "")
    first = _words(opening)
    found = {"always": 1.0, f"rules say {reading}": 1.0}
    for group, grams in (("", _grams(["^", *words])), ("first ", _grams(["^", *first[:15]]))):
        found |= {group + gram: 1 / math.sqrt(len(grams) + 10) for gram in grams}
    for kind in KINDS:
        hits = [bool(getattr(phrases, kind).search(sentence)) for sentence in sentences[:3]]
        found[f"share {kind}"] = 0.3 * sum(hits) / max(1, len(hits))
    # An answer tends to open with a plain statement in the request's own words.
    subject = {word for word in _words(request.lower()) if len(word) > 3}
    if not any(getattr(phrases, kind).search(opening) for kind in KINDS):
        found["opens plainly"] = 0.5
        found["opens on the subject"] = len(subject & set(first)) / max(2, len(subject))
    found["a verdict was asked for"] = 0.5 * bool(rules.ASKS_FOR_A_VERDICT.search(request))
    return found


def _words(text: str) -> list[str]:
    """Cut to six letters, so that the forms of a word count as one."""
    return [word[:6] for word in re.findall(r"[^\W\d]+|\d|[?!:,.]", re.sub(r"\d+", "0", text))]


def _grams(words: list[str]) -> list[str]:
    return list(dict.fromkeys([*words, *map(" ".join, pairwise(words))]))


@cache
def _weights() -> dict[str, float]:
    return json.loads(WEIGHTS.read_bytes())
