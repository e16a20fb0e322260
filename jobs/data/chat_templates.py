"""Chat templates by name, by file or from a model, and a check of one that loads no model."""

import json
import re
from collections.abc import Iterable
from datetime import date
from pathlib import Path
from typing import Any, NoReturn

from jobs.data.conversation import Message
from jobs.data.hub import ModelSource, model_file
from jobs.errors import UsageError

RAW = "raw"  # no template: the model continues the messages' bare text
FOLDER = Path(__file__).parent / "templates"
NAMED = ("vicuna", "llama-2", RAW)


def read_template(given: str, setting: str = "chat_template") -> str:
    """By name or file. Raw text is the empty template."""
    if given == RAW:
        return ""
    path = FOLDER / f"{given}.jinja" if given in NAMED else Path(given).expanduser()
    if not path.is_file():
        others = f", and it is not one of {', '.join(NAMED)}" * (setting == "chat_template")
        raise UsageError(f"{setting}: there is no file {given}" + others)
    try:
        text = path.read_text("utf-8-sig")
        text = _in_config(json.loads(text)) if path.suffix == ".json" else text
    except ValueError as error:
        raise UsageError(f"{setting}: {given} can't be read: {error}") from None
    if not text.strip():
        raise UsageError(f"{setting}: {given} holds no template")
    return text


def own_template(source: ModelSource) -> str:
    """The one that the model comes with, if any. An adapter's goes before its base model's."""
    for each in filter(None, [source, source.base_source]):
        if file := model_file(each, "chat_template.jinja"):
            return file.read_text("utf-8")
        for name in ("tokenizer_config.json", "chat_template.json"):
            if (file := model_file(each, name)) and (
                own := _in_config(json.loads(file.read_bytes()))
            ):
                return own
    return ""


def _in_config(config: Any) -> str:
    own = config.get("chat_template") if isinstance(config, dict) else None
    if isinstance(own, list):
        own = next((each["template"] for each in own if each["name"] == "default"), None)
    return own or ""


def check_template(
    template: str, name: str, thinking: Any, conversations: Iterable[list[Message]]
) -> None:
    """Render as transformers will, which takes seconds to import, and refuse what would fail."""
    from jinja2 import TemplateError, TemplateSyntaxError
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    from jobs.data.chat_format import ChatFormat

    def fail(message: str) -> NoReturn:
        raise TemplateError(message)

    jinja = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    jinja.filters["tojson"] = json.dumps
    jinja.filters["fromjson"] = jinja.filters["from_json"] = json.loads
    jinja.globals |= {"raise_exception": fail, "strftime_now": date.today().strftime}
    jinja.globals |= {f"{kind}_token": "" for kind in ("bos", "eos", "pad", "unk")}
    try:
        compiled = jinja.from_string(re.sub(r"\{%-?\s*(end)?generation\s*-?%\}", "", template))
    except TemplateSyntaxError as error:
        raise UsageError(f"the chat template of {name}, line {error.lineno}: {error}") from None
    chat = ChatFormat(
        lambda messages, **given: compiled.render(messages=messages, tools=None, **given),
        name,
        thinking,
    )
    chat.check()
    for messages in {tuple(m["role"] for m in each): each for each in conversations}.values():
        chat.render(messages)
