"""Commands that read runs."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

from db.models import PENDING, Status
from db.store import Record
from workbench import wording
from workbench.cli import output
from workbench.cli.parser import Add, Arguments
from workbench.fetching import scp_command
from workbench.workspace import Workspace

LISTED = 50


def register(add: Add) -> None:
    command = add("list", list_runs).with_json()
    command.add_argument("--status", choices=[str(status) for status in Status])
    command.add_argument("--kind")
    command.add_argument("--group")
    command.add_argument("--all", action="store_true", help=f"more than the newest {LISTED}")

    add("show", show).with_ids().with_json()
    command = add("wait", wait).with_runs()
    command.add_argument("--timeout", type=float, metavar="SECONDS")
    command = add("logs", logs).with_ids()
    command.add_argument("-f", "--follow", action="store_true", help="until the run has ended")

    for function, by in ((samples, "--role"), (metrics, "--name"), (tokens, "--name")):
        command = add(function.__name__, function).with_ids()
        command.add_argument("--format", choices=["jsonl", "csv"], default="jsonl")
        command.add_argument(by, help="only these")


def list_runs(arguments: Arguments) -> None:
    """List runs, oldest first."""
    workspace = Workspace(arguments.home)
    limit = None if arguments.json or arguments.all else LISTED
    found = workspace.runs(arguments.status, arguments.kind, arguments.group, limit)
    if arguments.json:
        output.say_json(found)
        return
    rows = [
        (r["id"], r["kind"], _status(r), wording.gist(r), r["priority"], r["group"], r["label"])
        for r in found
    ]
    if rows:
        output.say_table([("ID", "KIND", "STATUS", "RESULT", "PRIORITY", "GROUP", "LABEL"), *rows])
    else:
        output.note("No runs. `workbench demo` queues two.")
    for run in found:
        for flag in wording.flags(run):
            output.note(f"Run {run['id']} is flagged: {flag}")
    if len(found) == limit:
        output.note(f"These are the newest {LISTED}: --all lists every run.")
    if workspace.paused:
        output.note("The queue is paused: `workbench unpause` starts it.")


def _status(run: Record) -> str:
    return run["status"] + ", flagged" * bool(wording.flags(run))


def show(arguments: Arguments) -> None:
    """Show a run: its status, results and settings."""
    run = Workspace(arguments.home).show(arguments.id)
    if arguments.json:
        output.say_json(run)
        return
    output.say_result(run)
    for title, lines in wording.details(run).items():
        print(title)
        output.say_table(lines, indent="  ")
    if run["models"]:
        print("Models")
        named = ((f"run:{run['id']}/{name}", folder) for name, folder in run["models"].items())
        output.say_table(named, indent="  ")
    if run["charts"]:
        print("Charts")
        output.say_table([[run["charts"]], [scp_command([Path(run["charts"])])]], indent="  ")


def wait(arguments: Arguments) -> None:
    """Wait for runs to end. Fails unless all are done."""
    ended = output.wait_for(Workspace(arguments.home), arguments.runs, arguments.timeout)
    for run in ended:
        output.say_result(run)
    output.require_done(ended)


def logs(arguments: Arguments) -> None:
    """Print a run's log."""
    workspace, seen = Workspace(arguments.home), -1
    while True:
        ended = workspace.show(arguments.id)["status"] not in PENDING
        for event in workspace.logs(arguments.id, after=seen):
            when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(event["time"]))
            output.say(f"{when} {event['level']:7} {event['message']}")
            seen = event["number"]
        if ended or not arguments.follow:
            return
        sys.stdout.flush()
        time.sleep(0.5)


def samples(arguments: Arguments) -> None:
    """Print a run's samples."""
    workspace = Workspace(arguments.home)
    output.say_rows(lambda: workspace.samples(arguments.id, arguments.role), arguments.format)


def metrics(arguments: Arguments) -> None:
    """Print a run's metrics."""
    workspace = Workspace(arguments.home)
    output.say_rows(lambda: workspace.metrics(arguments.id, arguments.name), arguments.format)


def tokens(arguments: Arguments) -> None:
    """Print a run's token tables: a line for each as JSON, or for each token as CSV."""
    workspace = Workspace(arguments.home)

    def by_table() -> Iterator[Record]:
        return workspace.tokens(arguments.id, arguments.name)

    def by_token() -> Iterator[Record]:
        for table in by_table():
            for index, position in enumerate(table.pop("positions")):
                yield {**table, "position": index, **position}

    output.say_rows(by_table if arguments.format == "jsonl" else by_token, arguments.format)
