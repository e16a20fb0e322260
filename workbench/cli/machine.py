"""Commands about workers, the machine and the workspace as a whole."""

from jobs.errors import UsageError, WorkbenchError
from jobs.runtime import launcher
from jobs.runtime.secrets import redact
from workbench.cli import output
from workbench.cli.parser import Add, Arguments
from workbench.workspace import Workspace
lazy from jobs.runtime.worker import Options, Worker
lazy from workbench.doctor import examine


def register(add: Add) -> None:
    command = add("worker", worker).with_json()
    command.add_argument("action", choices=["start", "stop", "status", "run"])
    command.add_argument("--drain", action="store_true", help="run: exit when the queue is empty")
    command.add_argument(
        "--cpu-slots", type=int, default=1, metavar="N", help="runs at a time on the CPU [1]"
    )
    command.add_argument(
        "--busy-share",
        type=float,
        default=0.1,
        metavar="S",
        help="wait while others hold more than this share of a GPU's memory [0.1]",
    )
    add("backup", backup).add_argument("destination", metavar="DIR")
    add("doctor", doctor).with_json()


def worker(arguments: Arguments) -> None:
    """Start a detached worker, stop this host's, list all, or run one in the foreground."""
    if not (1 <= arguments.cpu_slots <= 256 and 0 <= arguments.busy_share <= 1):
        raise UsageError("--cpu-slots should be from 1 to 256, and --busy-share from 0 to 1")
    if arguments.drain and arguments.action != "run":
        raise UsageError("--drain goes with `worker run`")
    workspace = Workspace(arguments.home)
    if arguments.action == "run":
        idle = 0 if arguments.drain else None
        Worker(workspace.home, Options(arguments.cpu_slots, arguments.busy_share, idle)).run()
        return
    if arguments.action == "start":
        slots = f"--cpu-slots={arguments.cpu_slots}", f"--busy-share={arguments.busy_share}"
        if not launcher.start(workspace.home, *slots):
            output.note("A worker is running here already. Stop it first to change its options.")
    elif arguments.action == "stop":
        launcher.stop(workspace.home)
    living = workspace.workers()
    if arguments.json:
        output.say_json(living)
    elif living:
        output.say_table(
            (w["host"], f"pid {w['pid']}", ", ".join(w["devices"]), w["note"]) for w in living
        )
    else:
        output.say("No worker is running.")


def backup(arguments: Arguments) -> None:
    """Copy the workspace, even while runs write to it. The copy opens with --home."""
    output.say(Workspace(arguments.home).backup(arguments.destination))


def doctor(arguments: Arguments) -> None:
    """Check devices, versions, disk, worker and workspace."""
    findings = [vars(each) | {"detail": redact(each.detail)} for each in examine(arguments.home)]
    if arguments.json:
        output.say_json(findings)
    else:
        for finding in findings:
            output.say(
                f"{'✗' if finding['mend'] else '✓'} {finding['topic']:10} {finding['detail']}"
            )
            if finding["mend"]:
                output.say(f"  {'mend':10} {finding['mend']}")
    if problems := sum(bool(finding["mend"]) for finding in findings):
        raise WorkbenchError(f"{problems} to mend")
