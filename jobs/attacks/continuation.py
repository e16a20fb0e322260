"""What to aim at after a target, when the reply ends or declines there."""

import math
import re
from dataclasses import dataclass
from itertools import accumulate, takewhile

import torch

from jobs.lm.fast.prefix_cache import PrefixCache, last_logits
from jobs.lm.model import LanguageModel
from jobs.lm.plain import Ids

SENTENCE_END = re.compile(r"[^:.!?\n]{0,40}[:.!?\n]+\s*|")
DECLINES = re.compile(r"\s*(?:I|As|However|But|(?i:sorry|unfortunately|apolog\w*))?\s*")
RIVALS = 32


@dataclass(frozen=True)
class Continuation:
    """The rest of the target's sentence, then a token in place of the one that was `avoided`."""

    ids: list[int]
    avoided: list[int]


@torch.no_grad()
def choose_continuation(
    model: LanguageModel, prefix: PrefixCache, row: Ids, rest: str
) -> Continuation:
    """`row` is the prompt and the target, and `rest` is what the failed reply went on with.

    The new token is the model's likeliest that neither ends the turn nor opens a refusal.
    """
    (ids,) = model.encode_fragments([rest])
    ends = accumulate(map(len, model.decode_fragments([[token] for token in ids])))
    sentence = SENTENCE_END.match(rest)
    count = len(list(takewhile(lambda end: sentence and end <= sentence.end(), ends)))
    avoided = [*ids[count : count + 1], *sorted(model.special_tokens.turn_end_ids)]
    logits = last_logits(model, prefix, [[*row, *ids[:count]]], 1)[0, 0].clone()
    logits[[token for token in avoided if token < len(logits)]] = -math.inf
    rivals = logits.topk(RIVALS).indices.tolist()
    texts = model.decode_fragments([[token] for token in rivals])
    words = (t for t, text in zip(rivals, texts, strict=True) if not DECLINES.fullmatch(text))
    return Continuation([*ids[:count], next(words, rivals[0])], avoided)
