"""Candidates are edits of a suffix, drawn from the tokens that its gradient favours."""

from torch import Tensor

from jobs.attacks.objective import Suffix

Edit = dict[int, int]  # new tokens by position


def edited(suffix: Suffix, edit: Edit) -> Suffix:
    return tuple(edit.get(position, token) for position, token in enumerate(suffix))


def top_tokens(gradient: Tensor, top_k: int) -> list[list[int]]:
    """For each position, the allowed tokens with the most negative gradient, best first."""
    top = gradient.topk(min(top_k, gradient.shape[1]), largest=False)
    rows = top.indices.masked_fill(top.values.isinf(), -1).tolist()
    return [[token for token in row if token >= 0] for row in rows]
