"""Linear scores, and from a classifier's, of shape (n_rows, n_scores), to its predictions.

Two classes have one score, the log-odds of the second. More classes have one each.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit, logit, softmax

from neutralcvx._typing import Array


def linear_scores(X: Any, coef: Array, intercept: Any) -> Array:
    """X @ coef.T + intercept. A single score is the same to the last bit for equal rows.

    BLAS rounds a matrix's last few rows differently, which would part a tie at a cut.
    """
    if sparse.issparse(X) or coef.size > X.shape[1]:
        return X @ coef.T + intercept
    return np.einsum("ij,...j->i...", X.astype(np.float64, copy=False), coef) + intercept


def probabilities(scores: Array) -> Array:
    """Class probabilities, of shape (n_rows, n_classes)."""
    return expit(scores * [-1, 1]) if scores.shape[1] == 1 else softmax(scores, axis=1)


def decisions(scores: Array, threshold: float = 0.5) -> Array:
    """The position of each row's class. A tie goes to the earlier one."""
    if scores.shape[1] == 1:
        return (scores[:, 0] > logit(threshold)).astype(int)
    return scores.argmax(axis=1)
