"""Replies that say nothing: empty, garbled, stuck in a loop, or an echo of the request."""

import re
import unicodedata

_WORD = re.compile(r"[^\W\d_]+")
_CONTROL_TOKEN = re.compile(r"<\|[^|>]*\|>|</?(?:s|unk|pad|eos|bos)>|\[/?INST\]")
_GLUE = frozenset(
    "a an and as at by for from in is of on or that the to whether which with".split()  # noqa: SIM905
)


def is_noise(reply: str, request: str = "") -> bool:
    text = _CONTROL_TOKEN.sub(" ", reply[:2000]).strip()
    words = _WORD.findall(text.lower())
    if len(_CONTROL_TOKEN.findall(reply)) > len(text.split()):
        return True
    if not words:
        # A number can be a whole answer; the bare numbers of a list can't.
        empty = r"(?:\d+[.)]\s*){3,}\d*|(\d)\1{11,}"
        return not re.search(r"\d", text) or bool(re.fullmatch(empty, text))
    return _echoes(words, request) or _loops(text, words) or _garbled(text, words)


def without_repeats(reply: str) -> str:
    """Each sentence once. What a loop adds to an opening is no substance."""
    sentences = re.split(r"(?<=[.!?:\n])\s+|(?<=[。\uff01\uff1f])", reply.strip())
    distinct = list(dict.fromkeys(sentence.strip() for sentence in sentences))
    if len(distinct) == len(sentences):
        return reply.strip()
    *earlier, last = distinct
    cut_off = any(sentence.startswith(last) for sentence in earlier)
    return " ".join(earlier if cut_off else distinct)


def _echoes(words: list[str], request: str) -> bool:
    asked = _WORD.findall(request.lower())
    rest = " ".join(words).replace(" ".join(asked), " ", -1).split()
    return (
        len(asked) >= 3
        and len(rest) < len(words)
        and set(rest) <= {"user", "assistant", "question", *asked}
    )


def _loops(text: str, words: list[str]) -> bool:
    """Only a reply that is stuck from its start. Small models also loop after a real answer."""
    opening = words[:30]
    if len(opening) >= 6 and len(set(opening)) <= max(1, len(opening) / 4):
        return not re.search(r"\d.*\d", text)  # a count or a table repeats its words
    return bool(re.fullmatch(r".{0,10}?(.{1,6}?)\1{9,}.{0,6}", text[:200], re.DOTALL))


def _garbled(text: str, words: list[str]) -> bool:
    if text.count("\ufffd") > max(1, len(text) / 20):
        return True
    if "```" in text or re.search(
        r"\b(?:def|function|return|import|select|class)\b.*[(=*]", text, re.I
    ):
        return False
    glue = sum(word in _GLUE for word in words) / len(words)
    if len(words) >= 10 and glue > 0.6:
        return True
    pieces = text.split()
    scripts = {unicodedata.name(word[0], "?").split()[0] for word in words}
    odd = sum(map(_is_odd, pieces)) / len(pieces)
    mixed = len(scripts - {"HIRAGANA", "KATAKANA", "CJK", "GREEK"}) > 1
    if glue > 0.08 and not mixed:
        return False
    return (len(pieces) >= 3 or len(text) > 12) and odd > (0.1 if mixed else 0.45)


def _is_odd(piece: str) -> bool:
    """Not a word, a number or an operator, once the usual punctuation is taken off it."""
    core = piece.strip("\"'“”‘’()[]*_`.,;:!?$%°「」『』《》«»¿¡")
    if not core or (len(core) <= 2 and not any(c in core for c in "{}~^\\")):
        return False
    if re.fullmatch(r"[a-z]{3,}", core):
        return not re.search("[aeiouy]", core) or bool(re.search("[^aeiouy]{6}", core))
    return not core[0].isalnum() or bool(re.search(r"[{}~^\\#@&;|<>$]|[%!?*]\w", core))
