"""Recompute a certificate's bound from its proof, in the units of X, sharing no code with it."""

import numpy as np
from scipy import sparse
from scipy.special import expit, rel_entr


def dual_bound(proof, X, y, weight, C, k, a, b):
    """Statement 3 of docs/convexification.md. The constraints are Σ_i f_ik a_i ≤ b."""
    X, y, a, q, nu, weight = (one[weight > 0] for one in (X, y, a.T, proof.q, proof.nu, weight))
    w, n_classes = weight / weight.sum(), q.shape[1]
    costs = a / w[:, None] * proof.multipliers @ np.eye(n_classes)[k] + nu[:, None]
    residual = (q - np.eye(n_classes)[y]).T * w
    assert min(proof.multipliers.min(), q.min(), costs.min() + 1e-12) >= 0
    assert np.abs(q.sum(axis=1) - 1).max() + np.abs(residual.sum(axis=1)).max() < 1e-11
    rows = 1 - nu - rel_entr(q, costs.clip(1e-300)).sum(axis=1)
    slopes = residual[n_classes == 2 :] @ X
    assert np.isfinite(C) or np.abs(slopes).max() < 1e-11
    penalty = C * weight.sum() * np.sum(slopes**2) / 2 if np.isfinite(C) else 0
    return w @ rows - proof.multipliers @ b - penalty


def h(z, c):
    return np.logaddexp(0, z) + c * expit(z)


def slope(z, c):
    return expit(z) + c * expit(z) * expit(-z)


def largest_curvature(c, t, low, high):
    """By brute force, on a grid that is refined around each row's worst point."""

    def quotient(z):
        # Near t the quotient is lost to rounding, and h″ a third of the way stands in for it.
        is_near, p = np.abs(z - t) < 1e-3, expit(t + (z - t) / 3)
        far = 2 * (h(z, c) - h(t, c) - slope(t, c) * (z - t)) / np.where(is_near, 1, z - t) ** 2
        return np.where(is_near, p * (1 - p) * (1 + c * (1 - 2 * p)), far)

    left, right, rows = np.arcsinh(low), np.arcsinh(high), np.arange(len(t))
    for size in 400, 30, 30:
        grid = np.linspace(left, right, size)
        values = quotient(np.sinh(grid))
        worst = values.argmin(axis=0)
        left, right = (grid[(worst + side).clip(0, size - 1), rows] for side in (-1, 1))
    return values.min(axis=0)


def box_bound(proof, X, y, weight, C, k, a, b):
    """Statements 4 to 6. Returns the bound, and the boxes that the last step used."""
    kept, shape = np.flatnonzero(weight), (proof.row_of.max() + 1, len(X))
    merge = sparse.csr_array((np.ones(len(kept)), (proof.row_of[kept], kept)), shape)
    A = np.c_[X, np.ones(len(X))][merge.argmax(axis=1)]
    assert (A[proof.row_of, :-1] == X)[weight > 0].all()
    w, ones = merge @ weight / weight.sum(), merge @ (weight * y) / weight.sum()
    b, a = b - (k == 0) * a.sum(axis=1), (2 * k - 1)[:, None] * a @ merge.T / w
    ridge = np.append(np.full(X.shape[1], 1 / (C * weight.sum())), 0)

    level = proof.steps[0].level
    low, high = (
        side * np.sqrt(2 * level / ridge[0]) * np.linalg.norm(A - mass @ A / mass.sum(), axis=1)
        + side * level / mass.sum()
        for side, mass in ((-1, ones), (1, w - ones))
    )
    Q = 0, 0, 0
    assert proof.steps[0].share == 1
    for step in proof.steps:
        assert step.level <= level
        assert min(step.share, 1 - step.share, step.multipliers.min()) >= 0
        level, c, t, used = step.level, step.multipliers @ a, step.tangents, (low, high)
        kappa = largest_curvature(c, t, low, high)
        constant = w @ (h(t, c) - slope(t, c) * t + kappa * t**2 / 2) - step.multipliers @ b
        new = constant, (w * (slope(t, c) - kappa * t) - ones) @ A, A.T * (w * kappa) @ A
        Q = [(1 - step.share) * old + step.share * part for old, part in zip(Q, new, strict=True)]
        assert np.linalg.eigvalsh(Q[2] + np.diag(ridge))[0] > 0
        inverse = np.linalg.inv(Q[2] + np.diag(ridge))
        least, centre = Q[0] - Q[1] @ inverse @ Q[1] / 2, -A @ inverse @ Q[1]
        reach = np.sqrt(2 * max(level - least, 0) * np.sum(A @ inverse * A, axis=1))
        low, high = np.maximum(low, centre - reach), np.minimum(high, centre + reach)
        if least >= level:
            return level, used
    return least, used
