"""The search on a linear model's decisions, which needs only the rows near the cut.

Of those rows it needs the scores, the memberships, and the scores of a few directions. Everything
else is a sum over blocks, so the inputs may be wide, sparse, or on Dask's workers.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from neutralcvx._rows import Block, find_ties
from neutralcvx._typing import Array
from neutralcvx.constraints import ACCEPTED_VIOLATION, TOLERANCE, Chosen, Comparisons
from neutralcvx.decisions._objective import Objective
from neutralcvx.decisions._problem import MANY_ROWS, DecisionProblem
from neutralcvx.decisions._search import Adjustment, search_decisions
from neutralcvx.decisions._stand_in import SMALL_ROOM
from neutralcvx.decisions._task import DecisionTask, baseline
from neutralcvx.models import Softmax, winners
from neutralcvx.problems import LogisticProblem, loss_curvature, recall

MAX_ROWS = 2**14
_NEW_INDICATORS = _SMOOTH_BOUNDS = 24
_CLEAR = 0.01  # of accuracy
_STEEP = 0.1  # as a share of the scores' deviation
_SHRINKING_COST = 2.0  # in log-loss, of mending a ratio of the probabilities afterwards
_DISTANCES = np.append(np.geomspace(1e-9, 1e3, 1000), np.inf)


class _ScoreWeights(NamedTuple):
    """Weights on the standardised inputs: of the model, the unconstrained fit and the directions.

    The first two have a row for each class but class 0, whose score is that of the `threshold`.
    """

    own: Array
    free: Array
    directions: Array
    threshold: float

    def on(self, block: Block) -> tuple[Array, Array, Array]:
        """The scores (K, n), the gains of each decision (K, n), and the directions' scores."""
        table = block.design.dot(np.vstack([self.own, self.free, self.directions]))
        own, free, features = np.split(table, np.array([1, 2]) * len(self.own))
        # Expected accuracy under the unconstrained fit. Unlike the training accuracy it is not
        # noisy, so the search runs up to the bound and cannot fit the labels' accidents.
        gain = Softmax().proba(free)
        if len(gain) == 2:
            gain *= [[2 * self.threshold], [2 - 2 * self.threshold]]
        return np.vstack([np.full(own.shape[1], logit(self.threshold)), own]), gain, features


def _gains(block: Block, scorer: _ScoreWeights) -> tuple[float, Array]:
    scores, gain, _ = scorer.on(block)
    return ((gain * winners(scores)) @ block.weight).sum(), gain @ block.weight


def _distances(scores: Array, features: Array) -> Array:
    """About how far the weights on the features must move to change each row's decision."""
    runner_up = np.where(winners(scores), -np.inf, scores).max(axis=0)
    return (scores.max(axis=0) - runner_up) / np.sqrt(
        1 + np.square(features).sum(axis=0) / max(len(features), 1)
    )


def _histogram(block: Block, scorer: _ScoreWeights) -> tuple[Array]:
    bins = np.searchsorted(_DISTANCES, _distances(*scorer.on(block)[::2]))
    return (np.bincount(bins[block.weight > 0], minlength=len(_DISTANCES)),)


def _within(block: Block, scorer: _ScoreWeights, reach: float) -> tuple[list[Array], ...]:
    scores, gain, features = scorer.on(block)
    is_near = (block.weight > 0) & (_distances(scores, features) <= reach)
    return tuple([t[..., is_near]] for t in (block.weight, scores, gain, features, block.viewpoint))


class Cost(NamedTuple):
    """What a search minimises in place of errors: its gradient, and bounds to stay within."""

    gradient: Array
    smooth: LogisticProblem
    margin: float = 0.0

    def excess(self, theta: Array) -> float:
        """The largest of the constraints that are broken, or 0."""
        point = self.smooth.at(theta)
        return float(point.values.max()) if point.violation > ACCEPTED_VIOLATION else 0.0


class LineSearches:
    """Searches on the decisions of one problem.

    Attributes
    ----------
    near_advantage : float
        The `advantage` of the best decisions so far that narrowly miss the bounds.
    is_frozen : array of shape (n_features + 1,)
        The inputs whose coefficients are left alone.
    """

    def __init__(self, problem: DecisionProblem, unconstrained: Array) -> None:
        self.problem, self._rows = problem, problem.smooth.rows
        self._linear: Any = problem.smooth.model.scores
        self._free = self._weights(unconstrained)
        # Of a continuous viewpoint's indicators, only those that the search runs into are heeded.
        self._is_point = ~np.isnan(problem.constraints.indicators.centre)
        compared = problem.constraints.comparisons.indicator
        self._indicators = np.setdiff1d(compared, np.flatnonzero(self._is_point))
        self.is_frozen: Array = np.zeros(self._free.shape[1], bool)
        self.near_advantage = 0.0

    def _weights(self, theta: Array) -> Array:
        return self._linear.contrasts @ theta.reshape(self._linear.shape)

    def _scorer(self, theta: Array, directions: Array) -> _ScoreWeights:
        return _ScoreWeights(self._weights(theta), self._free, directions, self.problem.threshold)

    def advantage(self, theta: Array) -> float:
        """How much more the decisions gain than the best that ignore the inputs."""
        return recall((self,), theta.tobytes(), partial(self._advantage, theta))

    def _advantage(self, theta: Array) -> float:
        """Among very many rows a subsample will do, unless it finds next to none."""
        sample = self._rows.for_start if self._rows.count > MANY_ROWS else None
        for rows in filter(None, [sample, self._rows.exact]):
            own, gains = rows.sum(_gains, self._scorer(theta, self._free[:0]))
            if (advantage := float(own - baseline(gains, self.problem.constraints))) > _CLEAR:
                break
        return advantage

    def search(self, theta: Array, cost: Cost | None = None) -> Array:
        """Search from θ, for accuracy or else for a low `cost`.

        It is repeated if it breaks a bound through a row or an indicator that it left out, or a
        bound on the probabilities, which it takes as linear.
        """
        problem, constraints, start = self.problem, self.problem.constraints, theta
        self._curvature = loss_curvature(problem.smooth.at(theta), True)
        for turn in range(8):
            worst = constraints.of(problem.at(theta).working_set(_NEW_INDICATORS))
            self._indicators = np.union1d(self._indicators, worst.indicator)
            theta, found = self._search_allowed(theta, cost)
            if not found.is_met:
                break
            is_allowed, excess = problem.allows(theta), cost.excess(theta) if cost else 0.0
            if is_allowed and (turn > 1 or not excess):
                break
            # Only the repair is left to do.
            cost = cost and cost._replace(gradient=0 * theta, margin=excess / 4 + TOLERANCE)
        # A search that fails by giving nearly everybody one class leaves nothing to go on from.
        is_lost = not found.is_met and self.advantage(theta) < self.advantage(start) / 4
        return start if is_lost else theta

    def _search_allowed(self, start: Array, cost: Cost | None) -> tuple[Array, Adjustment]:
        """Search, and again without any coefficients that this took out of the user's bounds."""
        terms = self.problem.smooth.user_terms
        while True:
            theta, found = self._search_once(start, cost)
            if self.is_frozen[:-1].all() or terms is None or not terms.strays(theta, start):
                return theta, found
            moves = np.abs(terms.nearest(theta) - theta).reshape(-1, len(self.is_frozen))
            moves = moves.max(axis=0)[:-1] * ~self.is_frozen[:-1]
            self.is_frozen[:-1] |= moves >= 0.01 * moves.max()

    def _search_once(self, theta: Array, cost: Cost | None) -> tuple[Array, Adjustment]:
        problem, rates = self.problem, self.problem.at(theta).rates
        directions = self._directions(theta, cost is not None)
        weight, scores, gain, features, viewpoint = self._near(self._scorer(theta, directions))
        constraints, share = problem.constraints.simplified(rates), weight.sum()
        heeded = np.isin(constraints.comparisons.indicator, self._indicators)
        task = DecisionTask(gain, constraints, viewpoint, weight / share, heeded)
        task.add_fixed_rows(scores.argmax(axis=0), share, rates, self.advantage(theta))

        # Class k's weights on the directions and on 1 add outer(to_theta[k], weights @ ways) to θ.
        ways = np.vstack([directions, np.eye(1, len(self.is_frozen), len(self.is_frozen) - 1)])
        to_theta = np.linalg.pinv(self._linear.contrasts).T
        to_theta = np.vstack([-to_theta.sum(axis=0), to_theta])
        objective = None
        if cost is not None:
            # The commonest class's curvature serves for all, in proportion to their variances.
            shares, common = (
                problem.constraints.class_shares,
                problem.constraints.class_shares.argmax(),
            )
            coupling = np.diag(shares) - np.outer(shares, shares)
            steps = np.kron(to_theta[common], ways)
            gram = steps @ self._curvature.dot(steps.T) / coupling[common, common]
            ids = (point := cost.smooth.at(theta)).working_set(_SMOOTH_BOUNDS)
            slopes = np.vstack([cost.gradient, _SHRINKING_COST * point.jacobian(ids)])
            slopes = to_theta @ slopes.reshape(len(slopes), -1, ways.shape[1]) @ ways.T / share
            hinges = _SHRINKING_COST * (point.constraints(ids) + cost.margin) / share, slopes[1:]
            objective = Objective(
                0.0, slopes[0], coupling, gram / share, *hinges, SMALL_ROOM / share
            )
        found = search_decisions(task, scores, features, objective)
        self.near_advantage = max(self.near_advantage, share * (found.near_value - task.baseline))
        table = np.column_stack([found.weights, found.intercepts])
        return theta + (to_theta.T @ table @ ways).ravel(), found

    def _near(self, scorer: _ScoreWeights) -> list[Array]:
        """`_within` for about `MAX_ROWS` rows at most, with each set of identical ones as one."""
        rows, reach = self._rows.exact, np.inf
        if self._rows.count > MAX_ROWS:
            counts = rows.sum(_histogram, scorer)[0].cumsum()
            reach = _DISTANCES[np.searchsorted(counts[:-1], MAX_ROWS)]
        weight, *tables = map(np.hstack, rows.sum(_within, scorer, reach))
        first, places = find_ties(np.vstack(tables))
        return [np.bincount(places, weight), *(table[:, first] for table in tables)]

    def _directions(self, theta: Array, for_loss: bool) -> Array:
        """The coefficients that raise each Pr(y, v) at the least cost.

        Those of the commonest class serve for all classes.
        """
        problem, linear, is_point = self.problem, self._linear, self._is_point[self._indicators]
        # Neighbouring points have nearly the same direction.
        points = self._indicators[is_point]
        spread = points[np.linspace(0, len(points) - 1, min(len(points), 6)).astype(int)]
        rates = Comparisons(np.union1d(self._indicators[~is_point], spread)).select()
        common = int(problem.constraints.class_shares.argmax())
        a, b = rates.linear_form(problem.constraints.indicators)
        chosen = Chosen(np.full(len(b), common), a, b)
        # Bounds on both outputs may pull apart, and only a steeper softmax tells the two apart.
        spread = problem.smooth.step_length(theta - problem.smooth.constant())
        temperatures = [1.0] + [_STEEP * max(spread, 1e-3)] * for_loss
        steep = (problem.smooth.sharpened(one, problem.threshold) for one in temperatures)
        curvature, fixed = self._curvature, np.tile(self.is_frozen, linear.shape[0])
        steps = curvature.solve(np.vstack([one.at(theta).gradients(chosen) for one in steep]).T)
        if fixed.any():
            pushes = curvature.solve(
                1.0 * (np.arange(len(fixed))[:, None] == np.flatnonzero(fixed))
            )
            steps -= pushes @ np.linalg.lstsq(pushes[fixed], steps[fixed])[0]
            steps[fixed] = 0
        own_row = linear.basis[common if len(problem.constraints.classes) > 2 else 0]
        directions = own_row @ steps.T.reshape(-1, *linear.shape)

        # Directions that overlap would be mixed into few distinct lines, so they are whitened. The
        # search has the intercepts anyway.
        def gram() -> Array:
            steps = np.kron(own_row, directions)
            return steps @ curvature.dot(steps.T)

        directions /= np.sqrt(gram().diagonal().clip(1e-300))[:, None]
        directions[:, -1] = 0
        strengths, mixtures = np.linalg.eigh(gram())
        mixtures *= np.sign(np.sqrt(2 + np.arange(len(mixtures))) @ mixtures)  # which is arbitrary
        directions = mixtures[:, strengths > 1e-6].T @ directions
        return directions / np.linalg.norm(directions, axis=1, keepdims=True)
