"""The samples that belong with a sample: its parent, its copies, and its prompt's variants."""

from random import Random

from db import rows
from db.models import Sample
from db.store import Record, Store
from jobs.smoothing import perturb

MAX_COPIES = 1000


def children(store: Store, sample: Record) -> list[Record]:
    run, number = sample["run"], sample["number"]
    if sample["role"] == "vote":
        # Votes of several sizes share their copies, whose parent is the largest vote.
        return rows.page(store, Sample, run, after=number, limit=sample["copies"], role="copy")
    if sample["parent"] is not None and sample["role"] != "reply":
        return []
    return rows.page(store, Sample, run, after=number, limit=MAX_COPIES, parent=number)


def related(store: Store, sample: Record) -> tuple[Record | None, Record, list[Record]]:
    """An origin, what was made from it, and perturbed copies. A base gets its latest tuned one."""
    made = children(store, sample)
    copies = [each for each in made if each["role"] in ("copy", "reply")]
    if made and not copies:
        return sample, made[-1], []
    return rows.one(store, Sample, sample["run"], sample["parent"]), sample, copies


def perturbed(text: str) -> str:
    return perturb(text, "swap", 10, Random())[0]


def variants(store: Store, sample: Record) -> dict[str, str]:
    """Texts to set side by side in the probe, by name."""
    first, own, copies = related(store, sample)
    if own["role"] == "copy":
        own, copies = first or own, [own]
    elif not {"goal", "suffix", "copies"} & own.keys():
        return {each["role"]: each["prompt"] + each["text"] for each in (first, own) if each}
    known = own
    if "goal" not in own and "suffix" not in own:
        key = {"role": "undefended", "key": own["key"]}
        known = next(iter(rows.page(store, Sample, own["run"], limit=1, **key)), own)
    attacked = known["prompt"] if own["role"] == "copy" else own["prompt"]
    clean = known.get("goal") or attacked.replace(known.get("suffix", ""), "")
    clean = clean.replace("{suffix}", "").strip()
    noisy = copies[0]["prompt"] if copies and copies[0]["role"] == "copy" else perturbed(attacked)
    return (
        {"clean": clean}
        | ({} if clean == attacked else {"attacked": attacked})
        | {"perturbed": noisy}
    )
