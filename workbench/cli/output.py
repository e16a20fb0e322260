"""Printing. Everything passes through `visible`, so no stored text can drive the terminal."""

import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from db.store import Record
from jobs.errors import WorkbenchError
from plots.text import to_json, visible, write_csv
from workbench import tables, wording
from workbench.fetching import scp_command
from workbench.workspace import Workspace


def say(text: object) -> None:
    print(visible(text))


def note(text: object) -> None:
    print(visible(text), file=sys.stderr, flush=True)


def say_json(value: Any) -> None:
    print(to_json(value, indent=2 if sys.stdout.isatty() else None))


def say_table(rows: Iterable[Sequence[object]], indent: str = "") -> None:
    """Aligned columns. The last takes the room that it needs."""
    cells = [[visible(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print(indent + "  ".join(map(str.ljust, row, widths, strict=True)).rstrip())


def say_result(run: Record) -> None:
    say(f"{wording.title(run)} · {wording.state(run)}")
    for flag in wording.flags(run):
        say(f"  Flagged: {flag}")
    say_table(wording.headlines(run), indent="  ")
    for rates, text in wording.corrections(run):
        say(f"  {rates}: {text}")
    if (table := wording.views_of(run["kind"]).table) and (rows := tables.rows(run, table)):
        print()
        say_table(tables.as_text(rows, table), indent="  ")
        say(f"  {tables.legend(run, table)}")


def say_rows(read: Callable[[], Iterable[Record]], format: str) -> None:
    if format == "jsonl":
        sys.stdout.writelines(to_json(row) + "\n" for row in read())
        return
    # Read twice, and not held: the header needs every row's fields.
    if columns := list({column: None for row in read() for column in row}):
        write_csv(sys.stdout, columns, read())


def say_files(paths: Sequence[Path]) -> None:
    """The paths are the result. How to fetch them is for the person, so it goes to stderr."""
    for path in paths:
        say(path)
    sys.stdout.flush()
    note(f"From another machine: {scp_command(paths)}")


def wait_for(
    workspace: Workspace, ids: Sequence[int | str], timeout: float | None = None
) -> list[Record]:
    """Wait, with a line on stderr at each change of status, and every few seconds between."""
    last: dict[int, tuple[str, str, float]] = {}
    told: set[str] = set()

    def watch(runs: list[Record]) -> None:
        for run in runs:
            status, phase, when = last.get(run["id"], ("", "", 0.0))
            due = run["phase"] != phase and time.monotonic() - when > 3
            if run["status"] != status or due:
                last[run["id"]] = run["status"], run["phase"], time.monotonic()
                # A failure's cause is printed once, at the end.
                state = "failed" if run["error"] else wording.state(run)
                note(f"run {run['id']} ({run['kind']}): {state}")
        if any(run["status"] == "queued" for run in runs):
            reasons = {worker["note"] for worker in workspace.workers()}
            reasons.add("the queue is paused: run `workbench unpause`" if workspace.paused else "")
            for reason in filter(None, reasons - told):
                note(reason)
            told.update(reasons)

    return workspace.wait(*ids, timeout=timeout, watch=watch)


def require_done(runs: Sequence[Record]) -> None:
    if bad := [run for run in runs if run["status"] != "done"]:
        more = f" ({len(bad) - 1} more did not finish)" if bad[1:] else ""
        raise WorkbenchError(f"run {bad[0]['id']} {wording.state(bad[0])}{more}")
