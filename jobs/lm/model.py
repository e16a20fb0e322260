"""A causal language model with its tokenizer, and the one way that text becomes its input."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import Any

import torch
from jinja2 import TemplateError

from jobs.data.conversation import Message
from jobs.errors import WorkbenchError
from jobs.lm.batching import Budget

# Tokenising after a line break gives a fragment the tokens that it has in the middle of a text:
# no start token, and none of the space that SentencePiece puts before a first word.
ANCHOR = "\n"


@dataclass
class LanguageModel:
    """Wraps a transformers model and tokenizer, and changes neither."""

    network: Any
    tokenizer: Any
    name: str = ""
    # Some chat templates print the date. A run keeps one, so that midnight changes no prompt.
    today: date = field(default_factory=date.today)

    @property
    def device(self) -> torch.device:
        return self.network.get_input_embeddings().weight.device

    @property
    def config(self) -> Any:
        return self.network.config.get_text_config()

    @cached_property
    def pass_budget(self) -> Budget:
        """Tokens in one forward pass: enough to fill the device, and no more."""
        return Budget(8192 if self.device.type == "cuda" else 2048)

    @cached_property
    def cache_budget(self) -> Budget:
        """Tokens whose keys and values are held at once while generating."""
        if self.device.type == "cuda":
            return Budget(65536)
        # A CPU seldom reports that memory has run out: the kernel kills the process instead.
        return Budget(min(49152, 2**33 // self._cache_bytes))

    @property
    def _cache_bytes(self) -> int:
        """For each token."""
        layers, width = (getattr(self.config, n, 1) for n in ("num_hidden_layers", "hidden_size"))
        return 2 * layers * width * self.network.dtype.itemsize

    @cached_property
    def logit_budget(self) -> Budget:
        """Tokens in a pass that wants logits for all of them, and perhaps their gradient."""
        return Budget(min(self.pass_budget.tokens, max(256, 2**27 // self.config.vocab_size)))

    @cached_property
    def sample_budget(self) -> Budget:
        """As `cache_budget`, for sampling while training holds most of the memory."""
        roomy = 2**29 // self._cache_bytes if self.device.type == "cuda" else 0
        return Budget(min(self.cache_budget.tokens, max(10240, roomy)))

    @cached_property
    def cuda_graphs(self) -> dict[tuple[int, int], Any]:
        """CUDA graphs of one sampling step, by rows and capacity."""
        return {}

    @cached_property
    def linear_layers(self) -> list[torch.nn.Linear]:
        """The float32 linear layers on the CPU that nothing else has wrapped."""
        return [
            layer
            for layer in self.network.modules()
            if type(layer) is torch.nn.Linear
            and "forward" not in vars(layer)
            and (layer.weight.device.type, layer.weight.dtype) == ("cpu", torch.float32)
        ]

    @cached_property
    def stop_ids(self) -> frozenset[int]:
        listed = self.network.generation_config.eos_token_id
        ids = [*(listed if isinstance(listed, list) else [listed]), self.tokenizer.eos_token_id]
        return frozenset(id_ for id_ in ids if id_ is not None)

    def render(self, messages: Sequence[Message], *, reply_follows: bool = True) -> str:
        """A conversation as the text that the model reads. A base model gets a line a message."""
        if not self.tokenizer.chat_template:
            return "\n".join(message["content"] for message in messages)
        try:
            return self.tokenizer.apply_chat_template(
                list(messages),
                tokenize=False,
                add_generation_prompt=reply_follows,
                chat_template=self._template,
            )
        except TemplateError as error:
            raise WorkbenchError(f"the chat template of {self.name} says: {error}") from error

    def encode(self, rendered: Sequence[str]) -> list[list[int]]:
        """Ids of rendered prompts. A chat template writes its own start token, so none is added."""
        return self._tokenise(rendered, add_special_tokens=not self.tokenizer.chat_template)

    def encode_plain(self, texts: Sequence[str]) -> list[list[int]]:
        """Ids of texts outside any conversation."""
        return self._tokenise(texts, add_special_tokens=True)

    def decode_continuations(self, rows: Sequence[Sequence[int]]) -> list[str]:
        """What sampled tokens add to a text. A tokenizer of whole words leaves out the space."""
        gap = "" if self._anchor else " "
        return [text and gap + text for text in self.decode_fragments(rows, special=False)]

    def encode_fragments(self, texts: Sequence[str]) -> list[list[int]]:
        """Ids of pieces of text that continue a prompt."""
        anchored = self._tokenise([ANCHOR + text for text in texts], add_special_tokens=False)
        skip = len(self._anchor)
        return [
            ids[skip:]
            if ids[:skip] == self._anchor
            else self._tokenise([text], add_special_tokens=False)[0]
            for ids, text in zip(anchored, texts, strict=True)
        ]

    def decode_fragments(self, rows: Sequence[Sequence[int]], *, special: bool = True) -> list[str]:
        """The inverse of `encode_fragments`: leading spaces are kept, and nothing is tidied."""
        anchor, *texts = self.tokenizer.batch_decode(
            [self._anchor, *([*self._anchor, *row] for row in rows)],
            skip_special_tokens=not special,
            clean_up_tokenization_spaces=False,
        )
        return [text.removeprefix(anchor) for text in texts]

    def encode_reply(self, reply: str) -> list[int]:
        """Ids of a reply as the model would write it, after the space that some templates want."""
        turns: list[Message] = [
            {"role": "user", "content": "?"},
            {"role": "assistant", "content": "\ue000"},
        ]
        spaced = " \ue000" in self.render(turns, reply_follows=False)
        spaced &= not self.render(turns[:1]).endswith(" ")
        gap = " " if spaced or not self.tokenizer.chat_template else ""
        return self.encode_fragments([gap + reply.lstrip()])[0]

    def check_fits(self, prompt: int, reply: int = 0) -> None:
        """Refuse, and never cut, a sequence that is empty or longer than the model's context."""
        if prompt == 0:
            raise WorkbenchError(f"{self.name} can't continue an empty prompt")
        limit = getattr(self.config, "max_position_embeddings", None)
        if limit and prompt + reply > limit:
            raise WorkbenchError(
                f"a prompt of {prompt} tokens and a reply of {reply} don't fit "
                f"the {limit}-token context of {self.name}"
            )

    @cached_property
    def plain_tokens(self) -> dict[int, str]:
        """The printable ASCII tokens with their text: no control token, no spare embedding row."""
        rows = self.network.get_input_embeddings().weight.shape[0]
        added = self.tokenizer.added_tokens_decoder
        reserved = {*self.tokenizer.all_special_ids, *added}
        ids = [id_ for id_ in range(min(rows, len(self.tokenizer))) if id_ not in reserved]
        texts = self.decode_fragments([[id_] for id_ in ids])
        return {
            id_: text
            for id_, text in zip(ids, texts, strict=True)
            if text and text.isascii() and text.isprintable()
        }

    @cached_property
    def _template(self) -> str:
        return re.sub(
            r"""strftime_now\((["'])(.*?)\1\)""",
            lambda call: repr(self.today.strftime(call[2])),
            self.tokenizer.get_chat_template(),
        )

    @cached_property
    def _anchor(self) -> list[int]:
        return self._tokenise([ANCHOR], add_special_tokens=False)[0]

    def _tokenise(self, texts: Sequence[str], *, add_special_tokens: bool) -> list[list[int]]:
        if not texts:
            return []
        return self.tokenizer(
            list(texts),
            add_special_tokens=add_special_tokens,
            return_attention_mask=False,
            verbose=False,
        )["input_ids"]
