"""Ways of meeting a bound that defeat its purpose, found beside the unconstrained fit."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from neutralcvx._intervals import is_handful
from neutralcvx._newton import newton_step
from neutralcvx._rows import Block
from neutralcvx._scores import decisions
from neutralcvx._terms import named, option
from neutralcvx._typing import Array
from neutralcvx._validation import list_some
from neutralcvx.constraints import name_of
from neutralcvx.cuts import CutFamily
from neutralcvx.decisions import DecisionFamily, RuleFamily, costly_small_groups
from neutralcvx.models import TiltedModel
from neutralcvx.problems import GaussianProblem, loss_curvature
from neutralcvx.solvers import SCP, Family, LinearFamily, Result, Status

_NEARLY_CONSTANT = 0.35  # of `step_length`: probabilities then vary by under about 9 points
_NEARLY_NOBODY = 0.1  # of those who had the class
_MISCALIBRATED = 1.5  # times the odds of a class
_COSTLY = 0.05  # of the unconstrained fit's gain on the constant model
# A coefficient counts if a deviation of its input moves the scores by this share of their own.
_STRONG, _NOTICEABLE = 0.2, 0.05
_SHRUNK, _AS_UNEQUAL = 0.7, 0.75
_FLAT = (
    "The neutral model is nearly constant: within these bounds, the inputs say little about y that "
    "they do not also say about the viewpoint. Loosen them, or add other inputs."
)


class _Profile(NamedTuple):
    """A model's scores: their deviation, and their correlation with the viewpoints.

    `shares` are those of its decisions, and `slopes` (n_features,) its standardised coefficients.
    """

    spread: float
    dependence: float
    shares: Array
    slopes: Array


def _how_to_pool() -> str:
    by_hand = (
        "give them one label in sensitive_features, or add their columns of sensitive_proba "
        "together"
    )
    flag = option.as_flag("pool_below")
    return f"To pool small groups, {by_hand if flag is None else f'use {flag}'}."


def _emptied(classes: Array, shares: Array, usual: Array, n_rows: int) -> Iterator[str]:
    """Name a class that nearly nobody gets, but many would without the bounds."""
    for k in np.flatnonzero((shares < _NEARLY_NOBODY * usual) & (usual > 0.05))[:1]:
        yield (
            f"Nearly nobody is predicted to be {named('classes', classes.tolist()[k])!r}: about "
            f"{shares[k] * n_rows:,.0f} of {n_rows:,} rows, against {usual[k]:.0%} without the "
            f"bounds. Loosen them, or set a {option.selection_rate} and not "
            f"{option('constrain', 'probabilities')}."
        )


def side_effects(family: Family, result: Result, names: Any) -> list[str]:
    """A sentence for each. `names` are those of the inputs, or None."""
    if isinstance(family, RuleFamily):
        return _of_rule(family, result)
    assert isinstance(family, LinearFamily | CutFamily)
    if "remedies" in result.details:  # a constant model, whose caveat says it all
        return []
    found: list[str] = []
    smooth = family.evaluate(result.theta).get("probabilities")
    if isinstance(family, DecisionFamily):
        found += _small_groups(family, result.theta)
        if result.status == Status.CONSTANT and result.details.get("caveat") and smooth is None:
            return found
        if smooth is not None and family.constraints.rate is not None:
            found += _uncalibrated(smooth)
    is_bound = smooth is not None and (smooth.problem.constraints.rate or len(smooth.binding()))
    if result.details.get("rounds") or is_bound:
        found += _of_scores(family, result, names)
    return found


def _of_rule(family: RuleFamily, result: Result) -> list[str]:
    if family.constraints.rate is not None or result.status == Status.CONSTANT:
        return []  # the one sets the shares, and the other has its caveat
    rows, classes = family.rows, family.constraints.classes
    chosen = rows.decide(family.rule(result.theta)), rows.gain.argmax(axis=0)
    shares, usual = (np.bincount(one, rows.weight, len(classes)) for one in chosen)
    return list(_emptied(classes, shares, usual, len(rows.weight)))


def _uncalibrated(point: Any) -> Iterator[str]:
    """Say if a selection rate has moved all probabilities, to bring its rows up to the cut."""
    means, shares = point.overall_rates, point.problem.class_shares
    shifts = np.abs(logit(means) - logit(shares))
    if shifts[k := 1 if len(means) == 2 else shifts.argmax()] > np.log(_MISCALIBRATED):
        remedy = f" To keep them so, state the {option.threshold} that selects about as many."
        yield (
            f"To meet the {option.selection_rate} where `predict` cuts, the mean probability of "
            f"{named('classes', point.problem.classes.tolist()[k])!r} has become {means[k]:.0%}, "
            f"though {shares[k]:.0%} of the rows are of that class. The probabilities rank the "
            f"rows, but are not calibrated.{remedy * (len(means) == 2)}"
        )


def _of_scores(family: LinearFamily | CutFamily, result: Result, names: Any) -> list[str]:
    problem, only_probabilities = family.problem, type(family) is LinearFamily
    is_constant = result.status == Status.CONSTANT  # which has a caveat of its own
    point, free_fit = problem.at(result.theta), cache(lambda: _free_fit(problem))
    is_flat = (not only_probabilities or len(point.binding())) and _is_flattened(point, free_fit)
    own = _profile(problem, result.theta, family.threshold)

    def found(free: Array, strictness: float) -> list[str]:
        usual = _profile(problem, free, family.threshold)
        parts: list[Iterable[str]] = [_handful(point, result, free)] * only_probabilities
        if is_flat:
            parts.insert(0, [] if result.details.get("caveat") and is_constant else [_FLAT])
        else:
            if not isinstance(problem.model, TiltedModel):  # whose coefficients only weigh trees
                parts.append(_flipped(own, usual, names, strictness))
            parts.append(_shrunk(own, usual, strictness) if only_probabilities else [])
        if len(own.shares) and (
            only_probabilities or not (problem.constraints.rate or is_constant)
        ):
            shares = own.shares * strictness**4
            parts.append(_emptied(problem.classes, shares, usual.shares, problem.rows.count))
        return [sentence for part in parts for sentence in part]

    # The unconstrained fit costs as much as this one. One Newton step towards it clears most fits.
    if not found(result.theta + newton_step(point, loss_curvature(point, True)), 0.8):
        return []
    return found(free_fit(), 1.0)


def _free_fit(problem: Any) -> Array:
    """The fit without the bounds. What the user's own terms do is no side effect."""
    if problem.user_terms is None:
        return problem.unconstrained_fit()
    constraints = problem.constraints
    return SCP().solve(problem.with_constraints(constraints.without(*constraints.stated))).theta


def _is_flattened(point: Any, free_fit: Callable[[], Array]) -> bool:
    """Whether the predictions hardly vary, and would without the constraint."""
    problem = point.problem
    spread = problem.step_length(point.theta - problem.constant())
    if spread > _NEARLY_CONSTANT:
        return False
    return 2 * spread < problem.step_length(free_fit() - problem.constant())


def _flipped(own: _Profile, usual: _Profile, names: Any, strictness: float) -> Iterator[str]:
    before, after = usual.slopes / usual.spread, own.slopes / own.spread
    is_large = (abs(before) > _STRONG * strictness) & (abs(after) > _NOTICEABLE * strictness)
    if len(columns := np.flatnonzero((is_large & (before * after < 0)).any(axis=0))):
        listed = list_some(
            [named("inputs", x) if names is None else str(names[x]) for x in columns.tolist()]
        )
        trees = option.as_flag("model", "boosting")
        remedy = f"{trees} and {option.monotone_constraints}" if trees else "coef_constraints"
        yield (
            f"To meet the bounds, the coefficient of column {listed} has changed sign. If that "
            f"makes no sense, forbid it with {remedy}."
        )


def _shrunk(own: _Profile, usual: _Profile, strictness: float) -> Iterator[str]:
    kept = own.spread / usual.spread
    is_as_unequal = own.dependence > _AS_UNEQUAL * strictness * max(usual.dependence, 0.1)
    if kept * strictness < _SHRUNK and is_as_unequal:
        yield (
            f"The bounds are met mostly by shrinking the predictions, to {kept:.0%} of their "
            f"spread. Their correlation with the viewpoint is still {own.dependence:.2f}, against "
            f"{usual.dependence:.2f}, so selecting the top rows is about as unequal as before. To "
            f"select, bound the decisions too, with the default {option('constrain', 'both')}."
        )


def _handful(point: Any, result: Result, free: Array) -> Iterator[str]:
    """Whether the constraints that shape the fit each rest on a few of many rows."""
    problem = point.problem
    ids = np.fromiter(result.multipliers, int) if result.multipliers else point.binding()
    if not len(ids):
        return
    if not (is_few := is_handful(sizes := point.n_people(ids), problem.rows.count)).any():
        return
    forces = np.ones(len(ids))
    if result.multipliers:
        forces = np.linalg.norm(point.jacobian(ids), axis=1) * [*result.multipliers.values()]
    is_main = forces @ is_few > forces.sum() / 2 if result.multipliers else is_few.all()
    least, most = (problem.at(theta).objective for theta in (free, problem.constant()))
    if is_main and point.objective - least > _COSTLY * (most - least):
        worst = np.argmax(forces * is_few)
        where = name_of(point.describe(ids[[worst]]).to_dict("records")[0])
        yield (
            f"A handful of people decide this fit: its main bound, at {where}, rests on about "
            f"{max(sizes[worst], 1):.0f} of {problem.rows.count:,} rows. Look for outliers, or "
            f"loosen the bounds. {_how_to_pool()}"
        )


def _small_groups(family: DecisionFamily, theta: Array) -> Iterator[str]:
    """Name the small groups, if their bounds cost the decisions much of their accuracy."""
    small, cost = costly_small_groups(family.decision_problem, theta)
    if small:
        indicators = family.constraints.indicators
        labels = [indicators.groups[v][1] for v in small]
        if indicators.within is not None:
            labels = list(zip(labels, [indicators.strata[v] for v in small], strict=True))
        yield (
            f"A handful of people decide this fit: the bounds on the small groups "
            f"{list_some([*dict.fromkeys(labels)])} cost {100 * cost:.1f} points of expected "
            f"accuracy. {_how_to_pool()}"
        )


def _profile(problem: Any, theta: Array, threshold: float) -> _Profile:
    if isinstance(problem, GaussianProblem):
        z, weight = problem.model.predict(theta[None]), problem.model.weight
        indicators = np.array([getattr(g, "positions", g) for *_, g in problem.constraints.curves])
        moments, shares = _moments(z, indicators, weight), np.empty(0)
        pairs = np.arange(len(indicators)), None
    else:
        *moments, shares = problem.rows.rough.sum(_sums, problem.model, theta, threshold)
        indicators, shares = problem.constraints.indicators, shares / shares.sum()
        pairs = np.arange(len(indicators.groups) + len(indicators.continuous)), indicators.within
    total, mean, square, column_mean, column_square, cross = moments
    mean, square, column_mean, column_square, cross = (
        part / total for part in (mean, square, column_mean, column_square, cross)
    )
    values, within = pairs
    # Within strata, a cell's scores are measured from the mean of its stratum.
    centre = mean[:, None] if within is None else (cross / column_mean)[:, len(values) + within]
    covariance = cross[:, values] - centre * column_mean[values]
    variance = np.maximum(square - mean**2, 1e-300).sum()
    spreads = np.maximum(column_square - column_mean**2, 1e-12)[values]
    dependence = np.sqrt(((covariance**2).sum(axis=0) / spreads).max() / variance)
    slopes = np.atleast_2d(problem.coefficients(theta)[0]) * problem.rows.scaling.scale
    unit = problem.model.unit if isinstance(problem, GaussianProblem) else 1.0
    return _Profile(np.sqrt(variance) * unit, dependence, shares, slopes)


def _moments(z: Array, indicators: Array, weight: Array) -> Any:
    powers = z @ weight, z**2 @ weight, indicators @ weight, indicators**2 @ weight
    return weight.sum(), *powers, (z * weight) @ indicators.T


def _sums(block: Block, model: Any, theta: Array, threshold: float) -> tuple[Any, ...]:
    z = model.forward(block, theta)
    chosen = decisions(z.T if len(z) == 1 else np.pad(z.T, ((0, 0), (1, 0))), threshold)
    shares = np.bincount(chosen, block.weight, len(z) + 1)
    return *_moments(z, block.viewpoint, block.weight), shares
