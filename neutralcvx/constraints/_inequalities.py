"""Bounds that bring their own row coefficients, which are stored beside the memberships."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neutralcvx._rows import Rows
from neutralcvx._typing import Array
from neutralcvx._validation import check_number, check_rows
from neutralcvx.constraints._bounds import Bound, RateBound
from neutralcvx.constraints._comparisons import NOBODY, Comparisons
from neutralcvx.constraints._constraints import Constraints
from neutralcvx.exceptions import InputError

_EMPTY_CELL = "A group may have no row in the class or stratum that it divides by."


def read_inequalities(
    bound: Bound, y: Array, g: Array, weight: Array, n_classes: int
) -> tuple[Array, Array, Array]:
    """The k (m,), a (m, n_rows) and b (m,) that a bound yields for some rows."""
    # The copies keep a bound that works in place from changing the rows.
    found = list(
        bound.inequalities(y.astype(np.promote_types(y.dtype, int)), g.copy(), weight.copy())
    )
    for k, a, _ in found:
        if k not in range(n_classes) or np.shape(a) != y.shape:
            raise InputError(
                f"{bound!r} must yield a class position below {n_classes} and an a of shape "
                f"{y.shape}; got {k!r} and shape {np.shape(a)}.",
                "bounds",
            )
    if not found:
        raise InputError(f"{bound!r} yields no inequality.", "bounds")
    classes, table, limits = (np.array(part, dtype=float) for part in zip(*found, strict=True))
    return classes.astype(int), table, limits


def with_bounds(
    constraints: Constraints, rows: Rows, bounds: Sequence[Bound]
) -> tuple[Constraints, Rows]:
    """The constraints with further bounds, and the rows with any a that those bring."""
    indicators = constraints.indicators
    for bound in bounds:
        if isinstance(bound, RateBound):
            continue
        y, weight, stored = map(rows.column, ("target", "weight", "viewpoint"))
        g, shares = stored[: len(indicators.groups)].T, constraints.class_shares
        classes, table, limits = read_inequalities(bound, y, g, weight, len(shares))
        for a, b in zip(table, limits, strict=True):
            check_rows("bounds", ~np.isfinite(a), f"gives {bound!r} no finite a", _EMPTY_CELL)
            check_number(f"{bound!r}'s b", b, low=-np.inf, ends="()")
        sizes = np.maximum(np.abs(table) @ weight, 1e-100)
        neutral = shares[classes] * (table @ weight) / sizes
        numbers = len(indicators.source) + np.arange(len(table))
        own = Comparisons(numbers, NOBODY, limits / sizes, 1.0, classes, neutral)
        others = [*indicators.others, *((repr(bound), j, size) for j, size in enumerate(sizes))]
        indicators = replace(indicators, others=others, stored=(*indicators.stored, (bound, own)))
        parts = rows.beside(table)
        rows = Rows([b._replace(viewpoint=np.vstack([b.viewpoint, a])) for b, a in parts])
    extended = replace(constraints, indicators=indicators, bounds=(*constraints.bounds, *bounds))
    return extended.checked(), rows
