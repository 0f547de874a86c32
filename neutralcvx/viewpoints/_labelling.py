"""Each row's chance π of having a label: known, or estimated for each true group.

If the chance depends on the true group alone, then for any instrument z(x), such as a guess of the
group, the labelled rows weighted by 1 / π have the total of all rows:

    Σ_i w_i (labelled_i / π_v(i) − 1) z_i = 0

That is one equation for each π_v: calibration weighting for nonresponse. A weak instrument
determines them poorly, so each log π_v has a standard normal prior around the overall share. The
estimate is the mode, and its error includes the prior's.

If a plan's chances are known but not everybody answers, each group's share of answers is
found alike.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import stats

from neutralcvx._intervals import SMALL_GROUP
from neutralcvx._terms import option
from neutralcvx._typing import Array, Table
from neutralcvx._validation import check_finite, check_rows, list_some
from neutralcvx.exceptions import InputError

_LEVEL = 1e-3  # of the test that the chances are equal
_WEAK = np.log(2) / 2  # a standard error of log π that leaves a factor of 2 open
_ITERATIONS = 12


def read_label_proba(label_proba: Table, labels: Table) -> Any:
    """One column of chances in (0, 1], with NaN where a cell is blank; or None of None."""
    if label_proba is None:
        return None
    if labels is None:
        raise InputError(
            f"{option.label_proba} is each row's chance of having a true label, so it needs labels "
            "for some rows beside a proxy or a model of the groups.",
            "label_proba",
        )
    table = pd.DataFrame(label_proba)
    chance = check_finite("label_proba", table.astype(object).mask(table.isna(), 1.0))
    remedy = "Every row must have had some chance of a label."
    check_rows("label_proba", (chance <= 0) | (chance > 1), "is not above 0 and at most 1", remedy)
    return np.where(table.isna().to_numpy()[:, 0], np.nan, chance)


def inverse_chances(chance: Array | float, is_labelled: Array) -> Array:
    """The weights labelled / π."""
    check_rows("label_proba", is_labelled & np.isnan(chance), "is missing beside a label")
    return np.where(is_labelled, 1 / chance, 0)


def explain_count(chance: Array, is_labelled: Array, weight: Array, squared: Array) -> bool:
    """Whether as many rows have a label as some known chances lead one to expect."""
    excess = inverse_chances(chance, is_labelled) - 1
    variance = squared @ (excess**2 if np.isnan(chance).any() else 1 / chance - 1)
    return bool(abs(weight @ excess) <= stats.norm.isf(_LEVEL / 2) * np.sqrt(variance))


@dataclass(frozen=True)
class Labelling:
    """The weights labelled / π, and the error of any estimate of π.

    Attributes
    ----------
    weights : array of shape (n_rows,)
        Their weighted mean is 1.
    own : array of shape (n_rows, n_groups)
        Whether each row is labelled with each group.
    chances : array of shape (n_groups,)
        Each group's estimated chance of a label, as a factor on any known chances.
    influence : array of shape (n_rows, n_groups)
        What a unit of each row's weight adds to the estimates of −log π_v.
    covariance : array of shape (n_groups, n_groups)
        Of those estimates.
    is_known, is_estimated : bool
        Both, if the number of labels does not match the known chances.
    is_selective : bool
        Whether the chances are known to differ, or estimated to differ by more than chance.
    """

    weights: Array
    own: Array
    chances: Array
    influence: Array
    covariance: Array
    is_known: bool
    is_estimated: bool
    is_selective: bool

    @classmethod
    def of(
        cls, own: Array, instruments: Array, weight: Array, squared: Array, known: Array | None
    ) -> Self:
        """From `known` chances, or else from `instruments` (n_rows, n_groups) that sum to 1.

        `squared` is what each row's `weight` adds to a variance.
        """
        is_labelled, n_groups = own.sum(axis=1) > 0, own.shape[1]
        is_partial = not is_labelled[weight > 0].all()
        base = inverse_chances(known if is_partial and known is not None else 1.0, is_labelled)
        is_estimated = is_partial and (
            known is None or not explain_count(known, is_labelled, weight, squared)
        )
        inverse, influence, covariance = (
            np.ones(n_groups),
            0.0 * own,
            np.zeros((n_groups, n_groups)),
        )
        if is_estimated:
            inverse, influence, covariance = _calibrate(
                own * base[:, None], instruments, weight, squared
            )
        is_selective = bool(np.ptp(base[is_labelled])) or (
            is_estimated and _differ(is_labelled, instruments, weight, squared)
        )
        scale = weight.sum() / (weight @ (base * (own @ inverse)))
        weights, chances = scale * base * (own @ inverse), (1 / (scale * inverse)).clip(max=1)
        return cls(
            weights,
            own,
            chances,
            influence,
            covariance,
            known is not None,
            is_estimated,
            is_selective,
        )

    def take(self, rows: Array) -> Self:
        """Select rows. The estimate and its error stay those of all."""
        names = "weights", "own", "influence"
        return replace(self, **{name: getattr(self, name)[rows] for name in names})

    def caveats(self, groups: list[Any]) -> list[str]:
        """The sentence that names any groups of whose chance their many labels say little."""
        is_open = (self.covariance.diagonal() > _WEAK**2) & (self.own.sum(axis=0) >= SMALL_GROUP)
        sentence = (
            "The proxy or model of the groups is too weak to tell, within a factor of 2, how often "
            f"{list_some([groups[v] for v in np.flatnonzero(is_open)])} is labelled. If you know "
            f"each row's chance of a label, give it as {option.label_proba}."
        )
        return [sentence] * bool(is_open.any())

    def assumption(self, groups: list[Any], is_doubtful: bool) -> str:
        """The sentences that say what must be true of the labels."""
        doubt = ", and the labelled rows differ from the others by more than that explains"
        rule = "depends on the true group alone"
        if self.is_known:
            rule = f"is as {option.label_proba} says"
        if self.is_known and self.is_estimated:
            rule += ", times a share of answers for each true group"
        parts = [f"This assumes that the chance of a label {rule}{doubt * is_doubtful}."]
        if self.is_estimated and (self.is_selective or self.is_known):
            found = [f"{x:.1%} for {name!r}" for name, x in zip(groups, self.chances, strict=True)]
            parts.append(f"That is estimated as {', '.join(found[:10])}, and corrected for.")
        return " ".join([*parts, *self.caveats(groups)])


def _calibrate(own: Array, z: Array, weight: Array, squared: Array) -> tuple[Array, Array, Array]:
    """Each group's 1 / π, the influence and the covariance, by Gauss-Newton steps on −log π.

    `own` holds a labelled row's weight so far, in the column of its group.
    """
    totals, by_group = weight @ z, (z.T * weight) @ own
    equal = weight.sum() / (weight @ own).sum()
    logs, prior = (
        np.zeros(own.shape[1]),
        np.average(own.sum(axis=1) == 0, weights=weight) * np.eye(own.shape[1]),
    )
    for _ in range(_ITERATIONS):
        inverse = equal * np.exp(logs)
        terms, slopes = (own @ inverse - 1)[:, None] * z, by_group * inverse
        noise = (terms.T * squared) @ terms
        gain = prior @ slopes.T @ np.linalg.pinv(slopes @ prior @ slopes.T + noise, hermitian=True)
        logs += (gain @ (slopes @ logs - slopes.sum(axis=1) + totals) - logs).clip(-1, 1)
    return inverse, -terms @ gain.T, prior - gain @ slopes @ prior


def _differ(is_labelled: Array, z: Array, weight: Array, squared: Array) -> bool:
    """A χ² test of whether the instruments are alike on the labelled rows and on all."""
    share, centred = weight @ is_labelled / weight.sum(), z - weight @ z / weight.sum()
    surplus, spread = (weight * is_labelled) @ centred, (centred.T * squared) @ centred
    spread += 1e-9 * squared.sum() * np.eye(len(spread))  # a constant guess shows nothing
    # That is share · (1 − share), unless a sample has weighted the rows without a label up.
    variance = np.average((is_labelled - share) ** 2, weights=squared)
    statistic = surplus @ np.linalg.solve(variance * spread, surplus)
    return bool(stats.chi2.sf(statistic, len(surplus) - 1) < _LEVEL)
