"""The command that sends replies out to be labelled, and takes the labels back."""

from jobs.errors import UsageError
from workbench import wording
from workbench.cli import output
from workbench.cli.parser import Add, Arguments
from workbench.workspace import Workspace

DRAWN = 30


def register(add: Add) -> None:
    command = add("review", review).with_ids()
    command.add_argument("--rate", metavar="NAME", help="a key of the summary [the first]")
    command.add_argument("--draw", type=int, metavar="N", help=f"how many replies [{DRAWN}]")
    command.add_argument("--format", choices=["jsonl", "csv"], default="jsonl")
    command.add_argument("--labels", metavar="FILE", help="the drawn rows, with `label` filled in")


def review(arguments: Arguments) -> None:
    """Draw replies at random to label by hand, or store their labels and correct the rates."""
    workspace, run = Workspace(arguments.home), arguments.id
    if arguments.labels is None:
        count = DRAWN if arguments.draw is None else arguments.draw
        drawn = workspace.draw(run, arguments.rate, count)
        output.say_rows(lambda: drawn, arguments.format)
        then = f"Fill in `label`, then run `workbench review {run} --labels FILE`."
        output.note(f"Drew {len(drawn):,}. {then}" if drawn else "Every reply has a label.")
        return
    if arguments.draw is not None:
        raise UsageError("give --draw or --labels, and not both")
    output.note(f"Stored {wording.count(workspace.label(run, arguments.labels), 'label')}.")
    shown = workspace.peek(run)
    output.say_result(shown)
    if not shown["corrected"]:
        output.note(
            "They correct no rate, since they are not those of a random draw from its start: "
            f"`workbench review {run} --rate NAME` gives the replies that need a label."
        )
