"""New rows beside a model's training rows: what is refused, and what is only reported."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from neutralcvx._terms import option
from neutralcvx._typing import Array
from neutralcvx._validation import warn
from neutralcvx.io._cells import quote
from neutralcvx.io._summary import NumberSummary, Quantiles, Summary, shares_of

_FALSE_REFUSAL, _FALSE_REPORT = 1e-6, 1e-3  # the chance for a table like the training rows
_LEAST_FACTOR, _MOST_FACTOR = 2.0, 5.0  # between a gross shift and the median in training
_FAR = 3.0  # times beyond the outer quantiles: worth a word, however few the rows
_NEARLY_NONE = 0.1  # of the share of cells that had a value in training
_NOTICEABLE = 0.1  # a change in a share of the rows
_FEW_ROWS, _MAX_LISTED = 100, 10


class Drift:
    """The comparison of a table's `inputs`, from `read_inputs`, with a `summary`.

    Parameters
    ----------
    summary : Summary
    inputs : DataFrame
    used : list of (NumberColumn or CategoryColumn, its summary)
        The inputs on which the predictions depend.
    """

    def __init__(self, summary: Summary, inputs: pd.DataFrame, used: list[Any]) -> None:
        self._summary, self._inputs = summary, inputs
        self._faults: list[str] = []
        self._changes: list[str] = []
        self._n_tests = len(used) + 1
        for column, known in used:
            cells = inputs[column.name].values
            is_number = isinstance(known, NumberSummary)
            compare = self._compare_numbers if is_number else self._compare_labels
            compare(column, known, cells)

    def check(self, scores: Array, chosen: Array, classes: list[str], *, allow_shift: bool) -> None:
        """Refuse a gross shift, and warn of any other in the inputs, scores or `chosen` classes."""
        faults = _listed(self._faults)
        if faults and not allow_shift:
            raise ValueError(
                f"The table is not like the model's training rows: {faults}. Check the columns and "
                f"their units. To predict all the same, add {option('allow_shift', True)}."
            )
        summary, changes = self._summary, self._faults + self._changes
        if classes:
            changes += self._compare_shares("the prediction", classes, summary.predictions, chosen)
        for known, own in zip(summary.scores, scores.T, strict=True):
            if self._is_drift(known.distance(own), len(own), summary.n_rows):
                changes.append(_ranges("the score", own, known))
        if changes:
            warn(f"The table differs from the model's training rows: {_listed(changes)}.")

    def _compare_numbers(self, column: Any, known: NumberSummary, cells: Any) -> None:
        name, n_rows = repr(column.name), self._summary.n_rows
        numbers = cells[~np.isnan(cells)]
        gaps = _shares(f"{name} is empty", 1 - len(numbers) / len(cells), known.empty)
        if self._is_emptied(len(numbers), 1 - known.empty):
            self._faults.append(gaps)
            return
        if self._is_drift(abs(1 - len(numbers) / len(cells) - known.empty), len(cells), n_rows):
            self._changes.append(gaps)
        nonzero, n_known = numbers[numbers != 0], n_rows * (1 - known.empty - known.zero)
        # A failed join is often filled with zeros. But a column of 0 and 1 may well be all 0.
        if len({*known.sizes.values}) > 1 and self._is_emptied(len(nonzero), n_known / n_rows):
            self._faults.append(_shares(f"{name} is 0", np.mean(cells == 0), known.zero))
            return
        for n_out, share in _outside(nonzero, known):
            if self._is_shifted(n_out, len(nonzero), share, n_known):
                # Most rows may be zeros, and then only the sizes show a change.
                is_sparse = known.numbers.values[2] == 0
                shown = (np.abs(nonzero), known.sizes) if is_sparse else (numbers, known.numbers)
                self._faults.append(_ranges(name + ", apart from zeros," * is_sparse, *shown))
                return
        distance = known.numbers.distance(numbers)
        is_drift = self._is_drift(distance, len(numbers), n_rows * (1 - known.empty))
        if is_drift or _is_far(np.abs(nonzero), known.sizes):
            self._changes.append(_ranges(name, numbers, known.numbers))

    def _compare_labels(self, column: Any, known: Any, labels: Any) -> None:
        name, positions = repr(column.name), column.positions(labels)
        is_value = np.array([*map(bool, column.levels), False])
        n_values, share = int(is_value[positions].sum()), float(is_value @ known.shares)
        if self._is_emptied(n_values, share):
            found = quote(labels[~is_value[positions]].unique(), 3)
            what = f"{name} is empty or an unknown category, such as {found},"
            self._faults.append(_shares(what, 1 - n_values / len(labels), 1 - share))
        else:
            self._changes += self._compare_shares(name, column.levels, known.shares, positions)

    def _compare_shares(
        self, subject: str, levels: Any, known: list[float], positions: Array
    ) -> list[str]:
        """The level whose share has changed the most, if that is drift."""
        own = np.array(shares_of(positions, len(known)))
        worst = np.abs(own - known).argmax()
        if not self._is_drift(abs(own[worst] - known[worst]), len(positions), self._summary.n_rows):
            return []
        level = [*(quote([one]) for one in levels), "an unknown category"][worst]
        return [_shares(f"{subject} is {level}", own[worst], known[worst])]

    def _is_emptied(self, n_values: int, known: float) -> bool:
        """Whether hardly any cell has a value, where the share `known` had one."""
        size = len(self._inputs)
        return n_values < _NEARLY_NONE * known * size and self._is_beyond_chance(
            size - n_values, size, max(1 - known, 0), self._summary.n_rows
        )

    def _is_shifted(self, count: int, size: int, share: float, n_known: float) -> bool:
        """Whether most numbers lie where a `share` did. A small table may be of one person."""
        if count <= size * (1 + share) / 2:
            return False
        kept = 1 - self._inputs.duplicated().mean() if len(self._inputs) < _FEW_ROWS else 1
        return self._is_beyond_chance(round(kept * count), round(kept * size), share, n_known)

    def _is_beyond_chance(self, count: int, size: int, share: float, n_known: float) -> bool:
        """Whether `count` of `size` rows are too many, where it was a `share` of `n_known`.

        The count is beta-binomial, which allows for the error of that share.
        """
        from scipy.stats import betabinom  # slow to import, and seldom needed

        evidence = max(n_known, 0) * np.array([share, 1 - share]) + 1
        return (
            size > 1 and betabinom.sf(count - 1, size, *evidence) < _FALSE_REFUSAL / self._n_tests
        )

    def _is_drift(self, change: float, size: int, n_known: float) -> bool:
        """Whether a change of a share matters, and passes the two-sample Kolmogorov bound."""
        if change <= _NOTICEABLE:
            return False
        n_pairs = 1 / (1 / size + 1 / max(n_known, 1))
        return 2 * np.exp(-2 * n_pairs * change**2) < _FALSE_REPORT / self._n_tests


def _outside(nonzero: Array, known: NumberSummary) -> Iterator[tuple[int, float]]:
    """For each way to be grossly shifted: how many numbers are, and a limit on their share."""
    if not known.sizes.values:
        return
    edges, sizes = np.array(known.sizes.values), np.abs(nonzero)
    up, down = np.clip([edges[-1] / edges[2], edges[2] / edges[0]], _LEAST_FACTOR, _MOST_FACTOR)
    high, low = edges[2] * up * (1 + 1e-12), edges[2] / down * (1 - 1e-12)
    yield int((sizes > high).sum()), known.sizes.above[(edges <= high).sum() - 1]
    yield int((sizes < low).sum()), known.sizes.below[(edges < low).sum()]
    if known.numbers.values[0] > 0:
        yield int((nonzero < 0).sum()), known.numbers.below[0]
    if known.numbers.values[-1] < 0:
        yield int((nonzero > 0).sum()), known.numbers.above[-1]


def _is_far(sizes: Array, known: Quantiles) -> bool:
    if not (len(sizes) and known.values):
        return False
    return bool(sizes.min() > _FAR * known.values[-1] or sizes.max() < known.values[0] / _FAR**2)


def _ranges(subject: str, numbers: Array, known: Quantiles) -> str:
    return f"{subject} is mostly {Quantiles.of(numbers)}, and was {known}"


def _shares(statement: str, own: float, known: float) -> str:
    return f"{statement} in {own:.0%} of the rows, and was in {max(known, 0):.0%}"


def _listed(parts: list[str]) -> str:
    rest = len(parts) - _MAX_LISTED
    return "; ".join(parts[:_MAX_LISTED]) + f"; and {rest:,} more" * (rest > 0)
