"""Queueing: all of a batch of runs, or none."""

import logging
from collections.abc import Sequence

from db import lifecycle, rows
from jobs.errors import UsageError
from jobs.runtime import devices, launcher
from jobs.runtime.devices import Wish
from jobs.runtime.home import Home
from jobs.runtime.planning import Planned, Planner
from jobs.runtime.requests import Request

log = logging.getLogger(__name__)


def check(home: Home, requests: Sequence[Request]) -> list[Planned]:
    planned = Planner(home).plan(requests)
    demanding = {wish for p in planned if not (wish := Wish.of(p.record())).candidates(["cpu:0"])}
    # Where the user starts workers elsewhere, this host's GPUs say nothing.
    if demanding and not home.url and launcher.autostart():
        here = [f"cuda:{index}" for index in range(len(devices.gpus()))]
        hosts = [here, *(worker["devices"] for worker in launcher.living(home))]
        for wish in demanding:
            if not any(wish.candidates(slots) for slots in hosts):
                raise UsageError(
                    f"device: the run needs {wish}, and this machine has {len(here)} GPUs"
                )
    return planned


def submit(home: Home, requests: Sequence[Request]) -> list[int]:
    planned, store = check(home, requests), home.store
    ids: dict[Planned, int] = {}
    with store.write():
        sweep = f"{planned[0].request.kind}-{lifecycle.next_id(store)}" if planned[1:] else ""
        for run in planned:
            for snapshot in run.snapshots.values():
                snapshot.store(home)
            ids[run] = lifecycle.add(
                store,
                needs=[ids[other] if isinstance(other, Planned) else other for other in run.needs],
                kind=run.request.kind,
                settings=run.settings
                | {k: link.to(ids[link.run]) for k, link in run.links.items()},
                inputs=run.inputs,
                label=run.label,
                group=run.request.group or sweep,
                priority=run.request.priority,
            )
            if notes := _skipped(run):
                rows.log(store, ids[run], "warning", *notes)
    for note in dict.fromkeys(note for run in planned for note in _skipped(run)):
        log.warning("%s", note)
    launcher.announce(home, len(ids))
    return list(ids.values())


def _skipped(run: Planned) -> list[str]:
    return [
        f"{snapshot.entry['source']}: skipped {'; '.join(skipped[:5])}"
        + (f"; and {len(skipped) - 5} more" if skipped[5:] else "")
        for snapshot in run.snapshots.values()
        if (skipped := snapshot.skipped)
    ]
