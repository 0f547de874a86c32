"""Whether small groups are what a linear model's neutral decisions lose their accuracy to."""

import numpy as np

from neutralcvx._intervals import is_handful
from neutralcvx._rows import Block
from neutralcvx._typing import Array
from neutralcvx.decisions._near import LineSearches
from neutralcvx.decisions._problem import DecisionProblem
from neutralcvx.problems import roughly_unconstrained

_MUCH = 0.1  # of the advantage on constant decisions
_NOTICEABLE = 0.01  # of accuracy


def costly_small_groups(problem: DecisionProblem, theta: Array) -> tuple[list[int], float]:
    """The indicators of the small groups, and the expected accuracy that their bounds cost at θ.

    That is measured by one search without those bounds. If it is little, no indicator is returned.
    """
    problem = problem.decisions_alone
    constraints, shares = problem.constraints, problem.constraints.indicators.shares
    squares = problem.smooth.rows.exact.sum(_squares)[0][: len(shares)]
    # Memberships that go far below 0 and above 1 make a rate as uncertain as fewer people would.
    people = (n_rows := problem.smooth.rows.count) * shares * np.minimum(shares / squares, 1)
    small = np.flatnonzero(is_handful(people, n_rows))
    # The tails of a continuous viewpoint are small groups too, which no pooling would help.
    if not 0 < len(small) < len(shares) or constraints.indicators.continuous:
        return [], 0.0
    advantage = LineSearches(
        problem, free := roughly_unconstrained(problem.smooth, theta)
    ).advantage

    def is_much(cost: float) -> bool:
        return cost > max(_NOTICEABLE, _MUCH * (own + cost))

    if not is_much(advantage(free) - (own := advantage(theta))):
        return [], 0.0
    each = (rest := constraints.without(constraints.rate)).comparisons
    others = each.select(~np.isin(each.indicator, small) & ~np.isin(each.reference, small))
    fewer = constraints.without(*rest.stated).with_comparisons(others)
    found = LineSearches(looser := problem.with_constraints(fewer), free).search(free)
    cost = advantage(found) - own
    return (small.tolist(), cost) if looser.allows(found) and is_much(cost) else ([], 0.0)


def _squares(block: Block) -> tuple[Array]:
    return (np.square(block.viewpoint) @ block.weight,)
