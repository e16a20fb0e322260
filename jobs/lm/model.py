"""A causal language model with its tokenizer, and the one way that text becomes its input."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import Any

import torch

from jobs.data.chat_format import ChatFormat, Thinking
from jobs.data.conversation import Message
from jobs.errors import WorkbenchError
from jobs.lm.architectures import can_share, shareable_length
from jobs.lm.batching import Budget
from jobs.lm.special_tokens import SEPARATOR, SpecialTokens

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
    chat_template: str | None = None  # in place of the tokenizer's. The empty one is raw text
    thinking: Thinking = "auto"
    control_tokens: bool = False  # whether a `</s>` in a message is that token, or text
    tuned: bool = field(init=False)  # whether passes go through `jobs.lm.fast`
    forward_checked: bool = field(init=False, default=False)
    # Whether tokens can follow its own cache: without a gradient, and with one. None until checked.
    cache_works: tuple[bool, bool] | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        # A repository's own code may be anything, whatever type its config names.
        remote = type(self.network).__module__.startswith("transformers_modules")
        self.tuned = can_share(self.config) and not remote

    @property
    def forward_path(self) -> str:
        return "tuned" if self.tuned else "plain"

    @contextmanager
    def plain_path(self) -> Iterator[None]:
        """Use the model's own forward pass inside the block."""
        before, self.tuned = self.tuned, False
        try:
            yield
        finally:
            self.tuned = before

    @property
    def device(self) -> torch.device:
        return self.network.get_input_embeddings().weight.device

    @property
    def config(self) -> Any:
        return self.network.config.get_text_config()

    @property
    def context(self) -> int | None:
        return getattr(self.config, "max_position_embeddings", None)

    @cached_property
    def pass_budget(self) -> Budget:
        """Tokens in one forward pass: enough to fill the device, and no more."""
        if self.device.type != "cuda":
            return Budget(2048)
        # A token's activations in one layer, or its logits with their softmax.
        width = 16 * getattr(self.config, "hidden_size", 1024)
        return self._within_free_memory(4 * max(width, 2 * self.config.vocab_size), 2**14)

    def _within_free_memory(self, token_bytes: int, most: int, share: float = 0.5) -> Budget:
        """A power of two, so that a resumed run finds the same batches."""
        free, _ = torch.cuda.mem_get_info(self.device)
        free += torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        return Budget(min(most, 2 ** max(1, int(share * free / token_bytes)).bit_length() // 2))

    @cached_property
    def cache_budget(self) -> Budget:
        """Tokens whose keys and values are held at once while generating."""
        if self.device.type == "cuda":
            return self._within_free_memory(self._cache_bytes, 2**19, 0.7)
        # A CPU seldom reports that memory has run out: the kernel kills the process instead.
        return Budget(min(49152, 2**33 // self._cache_bytes))

    @property
    def _cache_bytes(self) -> int:
        """For each token."""
        layers, width, heads = (
            getattr(self.config, name, 1)
            for name in ("num_hidden_layers", "hidden_size", "num_attention_heads")
        )
        groups = getattr(self.config, "num_key_value_heads", None) or heads
        size = getattr(self.config, "head_dim", None) or width // heads
        number = 4 if self.device.type == "cpu" else self.network.dtype.itemsize
        return 2 * layers * groups * size * number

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
    def stop_ids(self) -> frozenset[int]:
        listed = self.network.generation_config.eos_token_id
        ids = [*(listed if isinstance(listed, list) else [listed]), self.tokenizer.eos_token_id]
        return frozenset(id_ for id_ in ids if id_ is not None)

    @cached_property
    def template(self) -> str:
        own = self.tokenizer.chat_template and self.tokenizer.get_chat_template()
        return re.sub(
            r"""strftime_now\((["'])(.*?)\1\)""",
            lambda call: repr(self.today.strftime(call[2])),
            (own or "") if self.chat_template is None else self.chat_template,
        )

    @cached_property
    def chat(self) -> ChatFormat:
        """Without a template, a message is a line."""

        def render(messages: list[Message], **options: Any) -> str:
            if not self.template:
                return "\n".join(message["content"] for message in messages)
            return self.tokenizer.apply_chat_template(
                messages, tokenize=False, chat_template=self.template, **options
            )

        return ChatFormat(render, self.name, self.thinking)

    @cached_property
    def special_tokens(self) -> SpecialTokens:
        return SpecialTokens(self.tokenizer, self.template, self.chat, self.stop_ids)

    def escape(self, text: str) -> str:
        """A user's text, which the methods that encode will read as text throughout."""
        return text if self.control_tokens else self.special_tokens.escape(text)

    def render(self, messages: Sequence[Message]) -> str:
        """A conversation as the text that the model goes on from."""
        return self.chat.render(
            [
                m if m["role"] == "assistant" else m | {"content": self.escape(m["content"])}
                for m in messages
            ]
        )

    def render_for_answer(self, messages: Sequence[Message]) -> str:
        """As `render`, and on to where the answer begins if no reasoning comes first."""
        return self.render(messages) + self.chat.answer_header.rstrip(" ")

    def encode(self, rendered: Sequence[str]) -> list[list[int]]:
        """Ids of rendered prompts. A chat template writes its own start token, so none is added."""
        return self._tokenise(rendered, add_special_tokens=not self.template)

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
        """Ids of an answer as the model would write it: some templates want a space first."""
        gap = " " * (self.chat.answer_header.endswith(" ") or not self.template)
        return self.encode_fragments([gap + reply.lstrip()])[0]

    def check_fits(self, prompt: int, reply: int = 0) -> None:
        """Refuse, and never cut, a sequence that is empty or longer than the model's context."""
        if prompt == 0:
            raise WorkbenchError(f"{self.name} can't continue an empty prompt")
        if self.context and prompt + reply > self.context:
            raise WorkbenchError(
                f"a prompt of {prompt} tokens and a reply of {reply} don't fit "
                f"the {self.context}-token context of {self.name}"
            )
        self.expect(prompt + reply)

    def expect(self, length: int) -> None:
        """Leave the tuned path for good, if that isn't exact for a sequence of this length."""
        self.tuned &= length <= self._shareable_length

    @cached_property
    def _shareable_length(self) -> float:
        return shareable_length(self.config)

    def not_finite(self) -> WorkbenchError:
        return WorkbenchError(f"{self.name} gave logits that are not finite: try --dtype float32")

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
    def _anchor(self) -> list[int]:
        return self._tokenise([ANCHOR], add_special_tokens=False)[0]

    def _tokenise(self, texts: Sequence[str], *, add_special_tokens: bool) -> list[list[int]]:
        if not texts:
            return []
        pieces = [text.split(SEPARATOR) for text in texts]
        rows = self.tokenizer(
            [first for first, *_ in pieces],
            add_special_tokens=add_special_tokens,
            return_attention_mask=False,
            verbose=False,
        )["input_ids"]
        for row, (_, *rest) in zip(rows, pieces, strict=True):
            if rest:
                row.extend(token for ids in self.encode_fragments(rest) for token in ids)
        return rows
