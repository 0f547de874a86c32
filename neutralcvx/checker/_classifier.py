"""Logistic regression under bounds on its rates, rebuilt from the rows."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from flint import arb

from neutralcvx.checker._balls import (
    Balls,
    Ellipsoid,
    Forms,
    Quadratic,
    balls,
    ceiling,
    floor,
    larger,
    middle,
    require,
    solve,
    spanning,
)
from neutralcvx.checker._curves import LOGISTIC
from neutralcvx.checker._rows import Rows
from neutralcvx.checker._tree import Arrays, Block, Lagrangians, leaves


class Classifier:
    """Minimise the mean log-loss plus ‖W‖² / (2 C N), subject to each

        sign · (rate(k, indicator) − factor · rate(k, reference) − limit) ≤ 0

    where rate(k, u) is the mean of f_k u, and u a viewpoint's column over its own mean.
    """  # noqa: D400 (the sentence runs on into the formula)

    def __init__(self, rows: Rows, statement: dict[str, Any], proof: Arrays) -> None:
        self.rows, self.proof, self.n_classes = rows, proof, len(statement["classes"])
        self._labels, self._C = statement["classes"], statement["C"]
        require(self._C is None or self._C > 0, "C is not positive.")
        require(np.isin(rows.y, range(self.n_classes)), "y is not always a class's position.")
        require(np.abs(proof["constraints"][:, 1]) == 1, "A constraint's sign is not 1 or −1.")
        references = proof["indicators"][proof["constraints"][:, 4].astype(int)]
        require(np.isnan(references[:, 1]), "A rate is compared with that near a value.")
        self.is_label = balls(rows.y[:, None] == np.arange(self.n_classes))
        self.ridge = arb(0) if self._C is None else 1 / (self._C * rows.total)
        self.indicator = lru_cache(256)(self._indicator)

    def _indicator(self, number: int) -> Balls:
        column, centre, is_signed = self.proof["indicators"][number]
        if column < 0:
            return balls(np.ones(len(self.rows.y)))
        u = self.rows.membership(int(column), centre)
        return u / (self.rows.weight @ (np.abs(u) if is_signed else u))

    def constraint(self, number: int) -> tuple[int, Balls, Balls]:
        """The k, a and b of mean(f_k a) ≤ b."""
        k, sign, own, factor, reference, limit = self.proof["constraints"][number].tolist()
        a = self.indicator(int(own)) - factor * self.indicator(int(reference))
        return int(k), sign * a, sign * arb(limit)

    def costs(self, ids: Any, multipliers: Balls) -> tuple[Balls, Balls]:
        """The c (n, K) and λᵀb of a Lagrangian that adds mean(fᵀc) − λᵀb."""
        costs, limit = balls(np.zeros(self.is_label.shape)), arb(0)
        for number, multiplier in zip(ids, multipliers, strict=True):
            k, a, b = self.constraint(number)
            costs[:, k] += a * multiplier
            limit += b * multiplier
        return costs, limit

    def describe(self) -> str:
        """The problem in words. Constraints that differ only in a kernel's centre share a line."""
        lines: dict[tuple[str, int], set[float]] = defaultdict(set)
        for k, sign, own, factor, reference, limit in self.proof["constraints"]:
            right = [f"{factor:.9g} × {self._rate(k, reference)}"] * bool(factor)
            right += [f"{limit:.9g}"] * bool(limit or not factor)
            line = f"  {self._rate(k, own)} {'≤' if sign > 0 else '≥'} {' + '.join(right)}"
            column, centre, _ = self.proof["indicators"][int(own)]
            lines[line, int(column)] |= set() if np.isnan(centre) else {centre}
        words = [f"Logistic regression with C = {self._C or np.inf:g} on {self.rows}, subject to"]
        for (line, column), centres in lines.items():
            values = set(self.rows.V[:, column]) if centres else set()
            require(centres <= values, "A kernel's centre is no row's value.")
            words.append(line + f", at {len(centres):,} of {len(values):,} values" * bool(centres))
        return "\n".join(words)

    def _rate(self, k: float, number: float) -> str:
        column, centre, is_signed = self.proof["indicators"][int(number)]
        who = "everybody" if column < 0 else f"v{column:.0f}"
        if not np.isnan(centre):
            who += " near a value"
        elif is_signed and column >= 0 and (self.rows.V[:, int(column)] < 0).any():
            who += " over its mean absolute value"
        return f"rate({self._labels[int(k)]!r}, {who})"

    def at_point(self) -> tuple[Balls, Iterator[Balls]]:
        """The objective of the proof's point, and each constraint's excess there."""
        coef, weight = balls(self.proof["coef"]), self.rows.weight
        scores = balls(self.rows.X) @ coef.T + balls(self.proof["intercept"])
        if self.n_classes == 2:
            scores = np.c_[0 * scores, scores]
        total = (odds := np.exp(scores)).sum(axis=1)
        loss = weight @ (np.log(total) - (scores * self.is_label).sum(axis=1))
        shares = odds.T * (weight / total)
        each = map(self.constraint, range(len(self.proof["constraints"])))
        return loss + self.ridge * (coef * coef).sum() / 2, (shares[k] @ a - b for k, a, b in each)

    def bounds(self, statement: dict[str, Any]) -> Iterator[float]:
        """Lower bounds, of which the least holds everywhere."""
        if "steps" not in self.proof:
            return iter([self._dual_bound()])
        require(self.n_classes == 2, "A tree is for two classes.")
        return leaves(_TwoClasses(self), self.proof, statement["level"])

    def _dual_bound(self) -> float:
        """mean(1 − ν − Σ q log(q / (c + ν))) − λᵀb − ‖mean((q − y) x)‖² / (2 ridge)."""
        proof, weight, X = self.proof, self.rows.weight, self.rows.X
        require(
            (proof["multipliers"] >= 0).all() and (proof["q"] >= 0).all(),
            "A multiplier or a share is out of range.",
        )
        costs, limit = self.costs(proof["used"], balls(proof["multipliers"]))
        nu = balls(np.maximum(proof["nu"], ceiling(-costs).max(axis=1) + 1e-30))
        is_free = self._C is None
        q = self._balanced(
            Forms.with_constant(spanning(X, proof["columns"]) if is_free else X[:, :0])
        )
        entropy, is_used = 0 * q, proof["q"] > 0
        entropy[is_used] = q[is_used] * np.log(q[is_used] / (costs + nu[:, None])[is_used])
        bound = weight @ (1 - nu - entropy.sum(axis=1)) - limit
        if not is_free:
            residuals, forms = (
                ((q - self.is_label).T * weight)[int(self.n_classes == 2) :],
                Forms.with_constant(X),
            )
            slopes = np.array([forms.sums(one) for one in residuals])
            bound -= (slopes * slopes).sum() / (2 * self.ridge)
        return float(floor(bound))

    def _balanced(self, free: Forms) -> Balls:
        """The q ∘ (1 + u − qᵀu), with u linear, for which mean((q − y) x) = 0 in the free x."""
        q, weight, others = balls(self.proof["q"]), self.rows.weight, range(1, self.n_classes)
        q = (q / q.sum(axis=1, keepdims=True)).T
        response = [
            [free.gram(weight * q[k] * (int(k == j) - q[j])) for j in others] for k in others
        ]
        residual = np.hstack([free.sums(weight * (self.is_label[:, k] - q[k])) for k in others])
        tilts = solve(np.block(response), residual[:, None]).reshape(len(others), -1)
        u = np.vstack([0 * weight, *map(free.times, tilts)])
        factors = 1 + u - (q * u).sum(axis=0)
        require(factors > 0, "Its dual point is not feasible.")
        return (q * factors).T


class _TwoClasses(Lagrangians):
    """One block: the distinct rows, in the order in which they first occur, but the separated."""

    curve = LOGISTIC

    def __init__(self, problem: Classifier) -> None:
        self._problem, rows, proof = problem, problem.rows, problem.proof
        numbers: dict[bytes, int] = {}
        self._places = np.array(
            [numbers.setdefault(x.tobytes(), len(numbers)) for x in rows.X + 0.0]
        )
        self._weight, self._ones = self._merged(1), self._merged(problem.is_label[:, 1])
        self._is_kept = ~np.isin(np.arange(len(numbers)), proof["separated"])
        self._is_one = np.bincount(self._places, rows.y) > 0
        is_mixed = self._is_one & (np.bincount(self._places, 1 - rows.y) > 0)
        require(self._is_kept[is_mixed], "A separated row has both classes.")
        X = rows.X[np.unique(self._places, return_index=True)[1]][self._is_kept]
        forms = Forms.with_constant(spanning(X, proof["columns"]) if problem.ridge == 0 else X)
        self._block = Block(np.flatnonzero(self._is_kept), forms, self._weight[self._is_kept])

    def _merged(self, values: Balls) -> Balls:
        """The weighted sum over each distinct row."""
        sums = balls(np.zeros(self._places.max() + 1))
        np.add.at(sums, self._places, self._problem.rows.weight * values)
        return sums

    @cached_property
    def _objective(self) -> Quadratic:
        """All of it but the softplus."""
        forms = self._block.forms
        ridge = balls(np.diag(np.arange(forms.width) > 0)) * self._problem.ridge
        return Quadratic(arb(0), -forms.sums(self._ones[self._is_kept]), ridge)

    def block(self, key: int) -> Block:
        return self._block

    def terms(self, ids: Any, multipliers: Balls) -> tuple[Quadratic, dict[int, Balls]]:
        costs, limit = self._problem.costs(ids, multipliers)
        first, second = (self._merged(one) / self._weight for one in costs.T)
        # Whatever its score, a row of one class adds at least the least of −log f_y + fᵀc.
        rest = ~self._is_kept
        right, wrong = np.where(self._is_one, [second, first], [first, second])[:, rest]
        gain = larger(right - wrong, arb(1))
        own = first.copy()
        own[rest] = right + np.log(gain) + 1 - gain
        objective = self._objective
        total = Quadratic(self._weight @ own - limit, objective.gradient, objective.hessian)
        return total, {0: (second - first)[self._is_kept]}

    def opening(self, level: float) -> Ellipsoid:
        """The objective is convex, above the level on the boxes' faces, and not so within them."""
        (_, forms, weight), proof, objective = self._block, self._problem.proof, self._objective
        ends = proof["first_boxes"]
        require(ends[0] < ends[1], "A first box is empty.")
        ellipsoid = Ellipsoid(
            objective + self.under(0, 0 * weight, proof["first_parabolas"], ends), level
        )
        (low, high), theta = ellipsoid.boxes(forms), balls(middle(ellipsoid.centre))
        z = forms.times(theta)
        value = (
            weight @ np.log1p(np.exp(z))
            + (objective.gradient + objective.hessian @ theta / 2) @ theta
        )
        is_inside = (ends[0] < np.minimum(low, floor(z))) & (np.maximum(high, ceiling(z)) < ends[1])
        require(
            is_inside.all() and value <= level, "The first boxes do not hold every better point."
        )
        return ellipsoid
