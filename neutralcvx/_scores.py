"""From a classifier's scores, of shape (n_rows, n_scores), to its predictions.

Two classes have one score, the log-odds of the second. More classes have one each.
"""

from scipy.special import expit, logit, softmax

from neutralcvx._typing import Array


def probabilities(scores: Array) -> Array:
    """Class probabilities, of shape (n_rows, n_classes)."""
    return expit(scores * [-1, 1]) if scores.shape[1] == 1 else softmax(scores, axis=1)


def decisions(scores: Array, threshold: float = 0.5) -> Array:
    """The position of each row's class. A tie goes to the earlier one."""
    if scores.shape[1] == 1:
        return (scores[:, 0] > logit(threshold)).astype(int)
    return scores.argmax(axis=1)
