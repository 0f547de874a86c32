"""Estimates of each row's true group that are right on average, and need not be probabilities."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from neutralcvx._typing import Array
from neutralcvx.viewpoints._correction import ProxyCorrection, with_proxy
from neutralcvx.viewpoints._known import UNKNOWN
from neutralcvx.viewpoints._values import DiscreteViewpoint

_LEAST_EIGENVALUE = 1e-9


@dataclass(frozen=True)
class Memberships(DiscreteViewpoint):
    """Numbers m_iv for which mean(f m_v) estimates Pr(y, v). Rows sum to 1, entries may be < 0."""


def regress(proxy: DiscreteViewpoint, weight: Array) -> Memberships:
    """G (GᵀG / N)⁻¹ diag(Ḡ), whose rates are the coefficients of a regression of f on G."""
    gram = (proxy.proba.T * (weight / weight.sum())) @ proxy.proba
    return Memberships(proxy.proba @ regression_matrix(gram), proxy.groups, proxy.name)


def regression_matrix(gram: Array) -> Array:
    """(GᵀG / N)⁻¹ diag(Ḡ) from GᵀG / N, whose rows sum to Ḡ. An empty group stays empty."""
    is_present = gram.sum(axis=1) > 0
    block, roots = np.ix_(is_present, is_present), np.sqrt(gram.sum(axis=1)[is_present])
    scaled = gram[block] / np.outer(roots, roots)
    if np.linalg.eigvalsh(scaled)[0] < _LEAST_EIGENVALUE:
        raise ValueError(
            "The group probabilities cannot tell their groups apart: one column is a combination "
            "of the others, so there is no regression estimate. Merge those groups, or label some "
            'rows. If the probabilities saw every input, state proxy_estimator="weighted".'
        )
    matrix = np.zeros(gram.shape)
    matrix[block] = np.linalg.solve(scaled, np.diag(roots)) / roots[:, None]
    return matrix


def labelled_share(codes: Array, weight: Array) -> float:
    """The share π of the weight that has a label."""
    return float(weight @ (codes != UNKNOWN) / weight.sum())


def debias(guess: DiscreteViewpoint, codes: Array, weight: Array) -> Memberships:
    """g̃_iv + (labelled_i / π)(1[v_i = v] − g̃_iv), for labels on a random share π of the rows."""
    errors = (codes[:, None] == np.arange(len(guess.groups))) - guess.proba
    factor = (codes != UNKNOWN) / (labelled_share(codes, weight) or 1.0)
    return Memberships(guess.proba + factor[:, None] * errors, guess.groups, guess.name)


def debiased_extremes(guess: Array, share: Array | float) -> Array:
    """The largest and the smallest value (2, n_groups) that any label would give in `debias`."""
    gain = 1 / share - 1
    return np.array([1 + gain * (1 - guess.min(axis=0)), -gain * guess.max(axis=0)])


class EstimatedGroups(NamedTuple):
    """`debias` of a `guess` (n_rows, n_groups), with its `debiased_extremes`.

    A group with too few labels for that `is_guessed`, and keeps the guess.
    """

    memberships: Memberships
    guess: Array
    extremes: Array
    is_guessed: Array


def estimate_groups(
    proxy: DiscreteViewpoint, codes: Array, outputs: Array, weight: Array, counts: Array
) -> EstimatedGroups:
    """The memberships for measuring some `outputs` (n_rows, n), from a proxy and some labels.

    The guess is learnt from the proxy and the outputs alone. With so few parameters it needs no
    folds, and the order of the rows changes nothing. A row stands for `counts` observations.
    """
    # Class probabilities sum to 1, so the first of several says nothing new.
    inputs = with_proxy(outputs[:, outputs.shape[1] > 1 :], proxy)
    rows = (codes != UNKNOWN) & (weight > 0)
    model = ProxyCorrection(len(proxy.groups), C=counts[rows].mean())
    guess = model.fit(inputs[rows], codes[rows], weight[rows]).predict_proba(inputs)
    found = debias(replace(proxy, proba=guess), codes, weight)
    is_guessed = ~np.isin(np.arange(len(proxy.groups)), codes[rows]) | (weight @ found.proba <= 0)
    memberships = replace(found, proba=np.where(is_guessed, guess, found.proba))
    extremes = debiased_extremes(guess, labelled_share(codes, weight))
    return EstimatedGroups(memberships, guess, extremes, is_guessed)
