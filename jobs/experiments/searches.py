"""What the stored results of several searches say about the attacker's budget."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from plots.charts import Chart

if TYPE_CHECKING:
    from jobs.experiments.rates import Rate

Results = Sequence[Mapping[str, Any]]

SUCCESS_WITHIN = Chart(
    "budget",
    "Attack success within a budget",
    "line",
    {"asr_within": "attack success"},
    x="queries",
    x_label="Queries for each goal",
    y_label="Attack success rate",
    series=("search",),
    rate=True,
    steps=True,
)


def success_within(results: Results, asr: "Rate") -> dict[int, float]:
    """The attack success rate by queries for each goal, at each number where it rises."""
    # A success that only the final test found took all of its search's queries.
    costs = {r["key"]: r["queries_to_success"] or r["queries"] for r in results}
    shares = asr.by_prompt()
    solved, total = {0: 0.0}, 0.0
    for key in sorted(filter(shares.get, shares), key=costs.__getitem__):
        solved[costs[key]] = total = total + shares[key]
    solved[max(result["queries"] for result in results)] = total
    return {queries: count / len(shares) for queries, count in solved.items()}


def unfinished(results: Results) -> list[str]:
    """A flag, if the budget ended a search that was failing and still getting somewhere."""
    count = sum(bool(r.get("still_falling")) and not r["success"] for r in results)
    flag = (
        f"The loss was still falling on {count:,} of {len(results):,} goals when the budget "
        "ended, so a longer search may find more: attack success is a lower bound"
    )
    return [flag] if count else []
