"""Branch and bound on the boxes of the rows' scores."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from neutralcvx._typing import Array
from neutralcvx.convexification._moments import LEAST_MULTIPLIER, Moments, Relaxed
from neutralcvx.convexification._optimise import Mixture, optimise
from neutralcvx.convexification._parabolas import Parabolas
from neutralcvx.convexification._proofs import Split, Tightening
from neutralcvx.convexification._quadratic import Quadratic
from neutralcvx.convexification._separable import Lagrangian, Separable
from neutralcvx.problems import Point

# The weight μ of a small ellipsoid, as a share of the gap. A large one shrinks the boxes fastest,
# but can itself be what holds the gap open, so the two take turns.
_BARRIERS = 0.14, 0.035
_ACCURACY = 0.15  # of a round's convex problem, as a share of the gap
_LEAST_PROGRESS = 0.02
_RISE, _PRECISION = 0.15, 0.1  # of a lower level, as shares of the gap


@dataclass(order=True)
class _Node:
    """A part of the space: the boxes `ends` that are left on one `side` of a `step`."""

    bound: float
    rows: Lagrangian = field(compare=False)
    ends: Array = field(compare=False)
    moments: Moments = field(compare=False)
    quadratic: Quadratic = field(compare=False)
    step: int = field(default=-1, compare=False)
    side: int = field(default=0, compare=False)
    tried_at: float = field(default=np.inf, compare=False)


class Tree:
    """A search for a neutral θ whose objective is below a point's.

    Every such θ, up to the `level`, lies in the boxes of an open node, or has been shown to be no
    better than the goal. So `bound` holds after any round. Each of `tighten`, `branch` and
    `lower_level` makes one round at a time, and yields the node's mean as a θ.

    Parameters
    ----------
    form : Separable
    point : Point
    goal : float
        A bound that would do.
    ids : array
        The constraints to begin with.
    relaxed : (θ, λ), optional
        The relaxation's saddle point, whose tangents make a cheap first step.

    Attributes
    ----------
    opening : dict of arrays
    steps : list of Tightening and Split
        With `opening`, the proof of `bound`.
    """

    def __init__(
        self,
        form: Separable,
        point: Point,
        goal: float,
        ids: Array,
        relaxed: tuple[Array, Array] | None,
    ) -> None:
        self.form, self._goal = form, form.level(goal)
        self._level = level = form.level(point.objective)
        first, self.opening = form.opening(level)
        rows = form.lagrangian(form.needed(ids, first.centre))
        self._point = form.parameters(point)
        multipliers = np.maximum(rows.stationary_multipliers(self._point), LEAST_MULTIPLIER)
        self.steps: list[Tightening | Split] = []
        self._ellipsoids = {-1: (first, level)}
        self._closed, self._turn = np.inf, 0
        moments = Moments(self._point, first.root, multipliers)
        ends = first.boxes(rows.forms, level)
        self._open = [root := _Node(first.minimum, rows, ends, moments, first)]
        if relaxed is not None and root.bound < self._goal:
            centre, multipliers = form.parameters(point.problem.at(relaxed[0])), relaxed[1]
            boxes = rows.boxes(multipliers, ends)
            scores = rows.curve.on_envelope(boxes.cost, rows.forms.matrix @ centre)
            self._cut(root, Mixture(1.0, multipliers, boxes.tangent(scores.clip(*ends))))
            root.moments = Moments(centre, root.quadratic.root, multipliers.clip(LEAST_MULTIPLIER))
        self._try_point(root)
        self._replace_lowest([root])
        self._root = root, len(self.steps)

    @property
    def bound(self) -> float:
        """No neutral θ has a lower objective."""
        return self.form.bound(self._least)

    @property
    def _least(self) -> float:
        return min(self._level, self._closed, *(node.bound for node in self._open[:1]))

    def tighten(self) -> Iterator[Array]:
        """Shrink the one node's boxes and raise its parabolas by turns, until that stalls."""
        n_stalls = 0
        while self._open and n_stalls < len(_BARRIERS):
            node, progress = self._advanced(_BARRIERS[self._turn % len(_BARRIERS)])
            has_stalled = progress < _LEAST_PROGRESS
            n_stalls, self._turn = (n_stalls + 1) * has_stalled, self._turn + has_stalled
            self._replace_lowest([node])
            self._root = node, len(self.steps)
            yield self.form.theta(node.moments.mean)

    def branch(self) -> Iterator[Array]:
        """Take the lowest node, and split it unless a round brings much.

        The more parameters there are, the less a split brings.
        """
        enough = np.clip(5 / len(self._point), _LEAST_PROGRESS, 0.5)
        while self._open:
            node, progress = self._advanced(_BARRIERS[0])
            is_stuck = progress < enough and node.bound < self._goal
            self._replace_lowest(self._split(node) if is_stuck else [node])
            yield self.form.theta(node.moments.mean)

    def lower_level(self, may_branch: bool) -> Iterator[Array]:
        """Start again where `tighten` ended, at lower levels. Less is claimed, in smaller boxes.

        Without branching, bisection finds the highest level that can be proved. With it any level
        can be, at a cost that rises steeply, so the levels rise in short steps.
        """
        (root, n_steps), top = self._root, self._level
        low, high, enough = self._least, top, self._goal
        while low < enough and high - low > _PRECISION * (top - low):
            self._level = low + (_RISE if may_branch else 0.5) * (high - low)
            self._goal = self._level - (high - low) / 50
            self._open, self._closed, self.steps = [root], np.inf, self.steps[:n_steps]
            self._ellipsoids = {k: one for k, one in self._ellipsoids.items() if k < n_steps}
            yield from self.branch() if may_branch else self.tighten()
            if self._open:
                (root, n_steps), high = self._root, self._level
            low = max(low, self._least)

    def _replace_lowest(self, nodes: list[_Node]) -> None:
        self._closed = min([self._closed, *(n.bound for n in nodes if n.bound >= self._goal)])
        self._open = sorted([*self._open[1:], *(n for n in nodes if not n.bound >= self._goal)])

    def _advanced(self, barrier: float) -> tuple[_Node, float]:
        """The lowest node after a round, and the share by which its gap or its boxes shrank."""
        node = replace(self._open[0])
        self._choose_constraints(node)
        if node.bound >= self._goal:
            return node, 1.0
        widths, gap = np.ptp(node.ends, axis=0), self._level - node.bound
        start = Relaxed(node.rows, node.ends, barrier * gap, node.moments)
        node.moments, mixture = optimise(start, node.quadratic, self._goal, _ACCURACY * gap)
        if mixture.share > 0:
            self._cut(node, mixture)
        self._try_point(node)
        kept = np.average(np.ptp(node.ends, axis=0) / (widths + 1e-300), weights=node.rows.weight)
        return node, 1 - min(kept, (self._level - node.bound) / gap)

    def _try_point(self, node: _Node) -> None:
        """The point's own quadratic. If that has a minimum, the point is the node's best."""
        if node.bound >= self._goal or self._level - node.bound > node.tried_at / 2:
            return
        node.tried_at = self._level - node.bound
        rows, scores = node.rows, node.rows.forms.matrix @ self._point
        if ((node.ends[0] <= scores) & (scores <= node.ends[1])).all():
            multipliers = rows.stationary_multipliers(self._point)
            parabolas = rows.boxes(multipliers, node.ends).tangent(scores)
            self._cut(node, Mixture(1.0, multipliers, parabolas))

    def _cut(self, node: _Node, mixture: Mixture) -> None:
        """Take a quadratic's minimum, if any, as a bound, and cut the boxes to where it is low."""
        new = node.rows.underestimator(mixture.multipliers, node.ends, mixture.parabolas)
        quadratic = node.quadratic.mixed(new, mixture.share)
        with suppress(np.linalg.LinAlgError):
            node.ends = _common(node.ends, quadratic.boxes(node.rows.forms, self._level))
            self._record(
                node, np.inf if np.greater(*node.ends).any() else quadratic.minimum, mixture
            )
            node.quadratic, self._ellipsoids[node.step] = quadratic, (quadratic, self._level)

    def _record(self, node: _Node, bound: float, mixture: Mixture) -> None:
        share, multipliers, parabolas = mixture
        place = node.step, node.side, self._level, share
        self.steps.append(Tightening(*place, node.rows.ids, multipliers, np.array(parabolas)))
        node.step, node.side = len(self.steps) - 1, 0
        node.bound = max(node.bound, min(bound, self._level))

    def _split(self, node: _Node) -> list[_Node]:
        """Split a score at its mean: the one that moves the most with the rows that hold the gap.

        A row holds as much of the gap as its parabola's mean lies below h at the score's mean.
        """
        rows, (centre, root, multipliers) = node.rows, node.moments
        point = Relaxed(rows, node.ends, _BARRIERS[0] * (self._level - node.bound), node.moments)
        shortfall = rows.curve(point.boxes.cost, point.mean).value - point.least_means
        forms = rows.forms.matrix @ root
        axes = forms / (np.linalg.norm(forms, axis=1, keepdims=True) + 1e-300)
        held = (axes.T * (rows.weight * np.maximum(shortfall, 1e-300))) @ axes
        row = int(np.einsum("ij,ij->i", axes @ held, axes).argmax())
        (low, high), mean, spread = node.ends[:, row], point.mean[row], np.sqrt(point.variance[row])
        at = float(np.clip(mean, (3 * low + high) / 4, (low + 3 * high) / 4))
        self.steps.append(Split(node.step, node.side, int(rows.rows[row]), at))

        parts, way = [], root @ axes[row]
        for side in 0, 1:
            ends = node.ends.copy()
            ends[1 - side, row] = at
            # Start from about the mean and the deviation that the score has on this side.
            shift = min(0.8 * spread, np.ptp(ends[:, row]) / 2)
            move = (at + (2 * side - 1) * shift - mean) / np.linalg.norm(forms[row])
            narrowed = root - (1 - 0.7 * shift / spread) * np.outer(way, axes[row])
            moments = Moments(centre + move * way, narrowed, multipliers)
            state = node.bound, rows, ends, moments, node.quadratic
            parts.append(_Node(*state, len(self.steps) - 1, side))
        return parts

    def _choose_constraints(self, node: _Node) -> None:
        """Bring in the constraints that the node's mean needs, and find their rows' boxes."""
        old, (centre, _, multipliers) = node.rows, node.moments
        is_idle = multipliers[: len(old.ids)] <= LEAST_MULTIPLIER
        ids = self.form.needed(old.ids[~is_idle], centre)
        if np.array_equal(ids, old.ids):
            return
        rows, known = self.form.lagrangian(ids), dict(zip(old.ids, multipliers, strict=False))
        own = [known.get(one, LEAST_MULTIPLIER) for one in rows.ids]
        multipliers = np.append(own, multipliers[len(old.ids) :])
        node.rows, node.moments = rows, node.moments._replace(multipliers=multipliers)
        node.ends = self._boxes(rows, node.step, node.side)
        if np.greater(*node.ends).any():
            self._record(node, np.inf, Mixture(0.0, multipliers, Parabolas(*0 * node.ends)))

    def _boxes(self, rows: Lagrangian, number: int, side: int) -> Array:
        """The boxes that the steps from the opening to this one leave."""
        ends = np.outer([-np.inf, np.inf], np.ones(len(rows.rows)))
        while True:
            if number in self._ellipsoids:
                quadratic, level = self._ellipsoids[number]
                ends = _common(ends, quadratic.boxes(rows.forms, level))
            if number < 0:
                return ends
            if isinstance(step := self.steps[number], Split):
                place, tighter = rows.rows == step.row, np.maximum if side else np.minimum
                ends[1 - side, place] = tighter(ends[1 - side, place], step.at)
            number, side = step.parent, step.side


def _common(ends: Array, others: Array) -> Array:
    return np.array([np.maximum(ends[0], others[0]), np.minimum(ends[1], others[1])])
