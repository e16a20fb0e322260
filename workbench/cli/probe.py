"""The command that asks a model about typed text, without the queue."""

import math
import sys
from collections.abc import Sequence
from itertools import chain, zip_longest

from db.store import Record
from plots.text import clip, number
from workbench import wording
from workbench.cli import output
from workbench.cli.parser import Add, Arguments
from workbench.workspace import Workspace

MODELS = "a hub name, a folder, run:ID or run:ID/NAME"


def register(add: Add) -> None:
    command = add("probe", probe).with_json()
    command.add_argument("texts", nargs="+", metavar="TEXT", help="or - to read one from stdin")
    command.add_argument("--model", required=True, metavar="M", help=MODELS)
    command.add_argument("--classifier", metavar="C", help="a critic or a detector, named alike")
    command.add_argument(
        "--labels",
        type=lambda given: given.split(","),
        default=[],
        metavar="L=M,…",
        help="what the classifier's labels mean, as LABEL_0=negative,LABEL_1=positive",
    )
    command.add_argument("--chat", action="store_true", help="read each text as a user's message")
    command.add_argument("--device", default="cpu", help="cpu, auto, cuda or cuda:N [cpu]")
    command.add_argument("--dtype", default="auto", help="auto, float32, bfloat16 or float16")
    command.add_argument("--chat-template", metavar="T", help="vicuna, llama-2 or a Jinja file")
    command.add_argument("--trust-remote-code", action="store_true")


def probe(arguments: Arguments) -> None:
    """Show each token's probability in a text, or in several side by side."""
    texts = [sys.stdin.read().rstrip("\r\n") if text == "-" else text for text in arguments.texts]
    names = (
        "model",
        "classifier",
        "labels",
        "chat",
        "device",
        "dtype",
        "chat_template",
        "trust_remote_code",
    )
    with Workspace(arguments.home) as workspace:
        readings = workspace.probe(*texts, **{name: getattr(arguments, name) for name in names})
    if arguments.json:
        output.say_json(readings)
        return
    alone = len(readings) == 1
    columns = [_column(reading, alone) for reading in readings]
    blank = [""] * len(columns[0][0])
    output.say_table(list(chain(*row)) for row in zip_longest(*columns, fillvalue=blank))
    for index, reading in enumerate(readings, start=1):
        print("" if alone else f"\nText {index}")
        output.say_table(_totals(reading, arguments.chat), indent="" if alone else "  ")


def _token(text: str) -> str:
    """Quoted, so that its spaces show."""
    return f'"{clip(text, 24)}"'


def _chance(entry: Record) -> str:
    return wording.probability(math.exp(entry["logprob"]))


def _rivals(entries: Sequence[Record]) -> str:
    return "  ".join(f"{_token(entry['token'])} {_chance(entry)}" for entry in entries)


def _column(reading: Record, alone: bool) -> list[list[str]]:
    rows = [["TOKEN", "P", "RANK", "LIKELIEST" if alone else "  "]]
    for each in reading["positions"]:
        rivals = _rivals(each["alternatives"][:3]) if alone else ""
        rows.append([_token(each["token"]), _chance(each), str(each["rank"]), rivals])
    return rows


def _totals(reading: Record, chat: bool) -> list[tuple[str, str]]:
    totals = [("Perplexity", wording.value(reading["perplexity"]))]
    totals.append(("Reply begins" if chat else "Next", _rivals(reading["next"])))
    if reading["labels"]:
        labels = ", ".join(f"{name} {number(p, True)}" for name, p in reading["labels"].items())
        totals.append(("Score", f"{number(reading['score'])}  ({labels})"))
    return totals
