"""Limits for a user's own bound, of which nothing is known but the inequalities that it yields.

Each is T = Σ w_i f_i a_i − b ≤ 0, for the rows' weights w and outputs f. Its a and b may depend on
the sample, as a group's share does. So the standard error s of T comes from a delete-a-group
jackknife over 40 random parts, which asks for a and b anew each time. A small cell can have s = 0
by chance. Like Wilson's interval, the limit therefore allows for one row's largest contribution,
m = max |w_i a_i|:

    T + t √(s² + (z m / 2)²) + z² m / 2,    with Student's t for the normal quantile z
"""

import numpy as np
from scipy import stats

from neutralcvx._typing import Array
from neutralcvx.constraints import Bound, Comparisons, Constraints, read_inequalities
from neutralcvx.exceptions import InputError
from neutralcvx.guarantees._evidence import Evidence

_N_PARTS = 40


class Jackknife:
    """The test of one `bound`, whose `comparisons` are among a fit's `constraints`."""

    def __init__(
        self, bound: Bound, comparisons: Comparisons, constraints: Constraints, evidence: Evidence
    ) -> None:
        self._bound, self.comparisons, self._evidence = bound, comparisons.select(), evidence
        self._sizes = constraints.indicators.marginal[comparisons.indicator]
        self._n_classes = len(constraints.classes)

    @np.errstate(all="ignore")  # a group may have no tested row, which leaves no limit
    def limits(self, outcomes: Array, z: float) -> Array:
        """The estimate and the two limits on the scale of the comparisons.

        From outcomes (n_tested, n_outputs · n_classes), of shape (3, n_outputs, n_comparisons).
        """
        n_rows = len(outcomes)
        f = outcomes.T.reshape(-1, self._n_classes, n_rows)[:, self.comparisons.only_class]

        def excess(kept: Array) -> tuple[Array, Array]:
            y, g, share = self._evidence.rows(kept)
            classes, a, b = read_inequalities(self._bound, y, g, share, self._n_classes)
            if not np.array_equal(classes, self.comparisons.only_class):
                raise InputError(
                    f"With confidence, {self._bound!r} must yield the same inequalities, in the "
                    "same order, for any rows.",
                    "bounds",
                )
            return (f[..., kept] * a) @ share - b, np.abs(a * share).max(axis=1)

        value, move = excess(np.ones(n_rows, bool))
        part = np.random.default_rng(0).permutation(n_rows) % _N_PARTS
        without = [excess(part != number)[0] for number in range(_N_PARTS)]
        variance, half = (_N_PARTS - 1) * np.var(without, axis=0), z * move / 2
        t = stats.t.isf(stats.norm.sf(z), _N_PARTS - 1)
        width = t * np.sqrt(variance + half**2) + z * half
        return (
            self.comparisons.bound + np.array([value, value - width, value + width]) / self._sizes
        )
