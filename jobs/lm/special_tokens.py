"""A tokenizer's control tokens: which end a turn, and how to keep typed ones from counting."""

import re
from collections.abc import Iterable
from typing import Any

from jobs.data.chat_format import ChatFormat

SEPARATOR = "\ufdd0"  # a noncharacter. The text on either side of it is tokenised apart


class SpecialTokens:
    def __init__(
        self, tokenizer: Any, template: str, chat: ChatFormat, stop_ids: Iterable[int]
    ) -> None:
        added = tokenizer.added_tokens_decoder
        self._special = _any_of(token.content for token in added.values() if token.special)
        # Qwen's `<think>` is not marked as special, and nor is Gemma's `<table>`, which is text.
        markup = template + "".join(text for markers in chat.markers for text in markers)
        control = {
            token.content: id_
            for id_, token in added.items()
            if len(token.content.strip()) > 1 and (token.special or token.content in markup)
        }
        self._control = _any_of(control)
        self.turn_end_ids, self.turn_end_text = set(stop_ids), ""
        for ending in chat.turn_endings:
            found = [t for t in self._control.findall(ending) if t not in chat.between_parts]
            self.turn_end_ids.update(control[token] for token in found[:1])
        # Where no token comes straight after an answer, the text that does ends the turn.
        following = self._control.split(chat.turn_endings[-1])[0]
        if line := re.search(r"\n?[^\n]*\S", following):
            self.turn_end_text = line[0]

    def escape(self, text: str) -> str:
        return self._control.sub(lambda token: token[0][:-1] + SEPARATOR + token[0][-1], text)

    def remove(self, text: str) -> str:
        return self._special.sub("", text)


def _any_of(texts: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)")
