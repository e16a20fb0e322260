"""The line that says how workers, GPUs and the queue stand."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from textual.content import Content

from workbench import wording
from workbench.browsing import Gpu, Record
from workbench.tui.board import Board
from workbench.tui.text import BAD, GOOD, HEADING, MUTED, WARNING, plain, row
from workbench.tui.widgets.lines import Drawing

LOADS = "▁▂▃▄▅▆▇█"


@dataclass(frozen=True)
class Machine:
    workers: Sequence[Record] = field(default_factory=list)
    gpus: Sequence[Gpu] = field(default_factory=list)
    used: int | None = None  # bytes that the workspace takes


class TopBar(Drawing):
    """Where room is short, it gives up the disk, then its name, then each GPU's own figures."""

    def __init__(self) -> None:
        super().__init__(id="top")
        self._versions: list[Content] = []

    def show(self, board: Board, machine: Machine | None, answers: bool = True) -> None:
        name, state = plain("Workbench", HEADING), _state(board, machine)
        if not answers:
            state = [plain("The database does not answer.", f"bold {BAD}")]
        gpus, used = (machine.gpus, machine.used) if machine else ((), None)
        each = [row(plain(f"GPU{i}", MUTED), plain(gpu.describe())) for i, gpu in enumerate(gpus)]
        disk = [] if used is None else [plain(f"disk {wording.size(used)}", MUTED)]
        versions = [
            row(*parts, gap="  ")
            for parts in (
                [name, *state, *each, *disk],
                [name, *state, *each],
                [*state, *each],
                [*state, *([_together(gpus)] if gpus[1:] else each)],
            )
        ]
        if versions != self._versions:
            self._versions = versions
            self.redraw()

    def draw(self, width: int, height: int) -> Sequence[Content]:
        return [each for each in self._versions if each.cell_length <= width] + self._versions[-1:]


def _state(board: Board, machine: Machine | None) -> list[Content]:
    parts = [plain(" PAUSED ", f"bold reverse {WARNING}")] * board.paused
    if machine and (workers := machine.workers):
        who = workers[0]["host"] if len(workers) == 1 else f"{len(workers)} workers"
        parts.append(plain(f"● {who}", GOOD))
        parts += [plain(worker["note"], WARNING) for worker in workers if worker["note"]][:1]
    elif machine:
        parts.append(plain("○ no worker", WARNING if board.pending else MUTED))
    if not board.pending:
        return [*parts, plain("queue empty", MUTED)]
    counts = {"running": len(board.running), "queued": len(board.pending) - len(board.running)}
    queue = ", ".join(f"{count:,} {status}" for status, count in counts.items() if count)
    seconds, known = board.time_left()
    if seconds:
        queue += f" · {'about' if known else 'over'} {wording.roughly(seconds)} left"
    return [*parts, plain(queue)]


def _together(gpus: Sequence[Gpu]) -> Content:
    """A bar for each card's load, and their memory as one."""
    loads = "".join(LOADS[round((gpu.load or 0) / 100 * (len(LOADS) - 1))] for gpu in gpus)
    used, total = sum(gpu.used for gpu in gpus), sum(gpu.total for gpu in gpus)
    memory = replace(gpus[0], load=None, used=used, total=total).describe()
    return row(plain("GPUs", MUTED), plain(loads, "$text-accent"), plain(memory))
