"""Surrogates that compare the groups' mean scores, and so are linear."""

import cvxpy as cp
import numpy as np

from neutralcvx.surrogates._base import Surrogate
from neutralcvx.surrogates._setting import Setting


class Covariance(Surrogate):
    """|cov(score, viewpoint)| ≤ level: each group's mean score is that near to everybody's.

    Zafar, Valera, Gomez Rodriguez and Gummadi, "Fairness Constraints: Mechanisms for Fair
    Classification", AISTATS 2017. For two groups, their threshold on |mean((s − s̄) · score)| is the
    level times the smaller group's share.
    """

    def constraints(self, setting: Setting) -> list[cp.Constraint]:
        return [cp.abs(setting.mean_scores(setting.viewpoint)) <= setting.level]


class SignedCovariance(Surrogate):
    """sign · cov(score, viewpoint) ≤ level, with the signs that the unconstrained fit has.

    One side of `Covariance`. A negative level reverses the covariance, which neutrality may need.
    """

    def constraints(self, setting: Setting) -> list[cp.Constraint]:
        signs = np.sign(setting.mean_scores(setting.viewpoint, setting.unconstrained).value)
        signed = cp.multiply(signs, setting.mean_scores(setting.viewpoint))
        return [signed <= np.abs(signs) * setting.level]


class PositiveMeans(Surrogate):
    """In the positive class, any two groups' mean scores differ by at most the level.

    Donini, Oneto, Ben-David, Shawe-Taylor and Pontil, "Empirical Risk Minimization under Fairness
    Constraints", NeurIPS 2018. It aims at equal opportunity, which is conditional_on="positive".
    """

    def constraints(self, setting: Setting) -> list[cp.Constraint]:
        self.require(
            not setting.is_regression and setting.has_only_groups, "classifiers and groups"
        )
        positives = setting.groups * (setting.y == setting.problem.constraints.positive)
        shares = positives @ setting.weight
        u, v = setting.pairs[(shares[setting.pairs] > 0).all(axis=1)].T
        self.require(len(u) > 0, "two groups or more that have rows of the positive class")
        means = setting.mean_scores(positives / np.where(shares > 0, shares, 1)[:, None])
        return [means[u] - means[v] <= setting.level]
