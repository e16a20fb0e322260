"""argparse, with errors in one line and with flags made from an experiment's settings."""

import argparse
from collections.abc import Callable
from typing import Any, Literal, NoReturn, get_args, get_origin

from jobs.errors import UsageError
lazy from workbench.wording import typed

Arguments = argparse.Namespace
Add = Callable[..., "Parser"]  # adds a command: its name, its function, its help


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see `{self.prog} --help`)")

    def with_json(self) -> Parser:
        self.add_argument("--json", action="store_true", help="print JSON")
        return self

    def with_ids(self, many: bool = False) -> Parser:
        name, count = ("ids", "+") if many else ("id", None)
        self.add_argument(name, type=int, nargs=count, metavar="ID")
        return self

    def with_runs(self) -> Parser:
        self.add_argument("runs", nargs="+", metavar="ID", help="a run's id, or a group's name")
        return self

    def with_judge(self, **options: Any) -> None:
        known = "refusal, keyword, target, a model, or your own as FILE.py:NAME"
        self.add_argument("--judge", help=known, **options)
        self.add_argument("--judge-label", help="a classifier's label for a successful attack")
        self.add_argument("--judge-format", default="auto", help="chat, or a guard model's format")
        self.add_argument("--judge-prompt", metavar="FILE", help="a model judge's prompt")
        self.add_argument("--judge-endpoint", metavar="URL", help="the server of a chat judge")
        self.add_argument("--judge-api-key-env", metavar="NAME", help="the variable with its key")

    def with_settings(self, model: Any) -> None:
        """A flag for each field. It is absent unless given, so that it overrides only then."""
        group = self.add_argument_group("settings")
        for name, field in model.ordered_fields().items():
            default = typed(field.default)
            text = f"{field.description or ''}{f' [{default}]' if default else ''}".replace(
                "%", "%%"
            )
            options: dict[str, Any] = {"metavar": name.rpartition("_")[2].upper()}
            if field.annotation is bool:
                options = {"action": argparse.BooleanOptionalAction}
            elif get_origin(field.annotation) is Literal:
                options = {"metavar": "|".join(get_args(field.annotation))}
            flag = f"--{name.replace('_', '-')}"
            group.add_argument(flag, default=argparse.SUPPRESS, help=text, **options)
