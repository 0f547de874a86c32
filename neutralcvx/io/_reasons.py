"""The inputs that lowered each row's score the most."""

import numpy as np
import pandas as pd

from neutralcvx._typing import Array


def tabulate_reasons(parts: pd.DataFrame, scores: Array, n_reasons: int) -> pd.DataFrame:
    """From each input's part of the scores (n_rows,), columns that add up to `model_score`.

    Those are `reference_score`, `effect_1` to `effect_N` beside each one's `reason_N`, and
    `other_effects`. Where fewer inputs lower the score, the reason is empty and its effect 0.
    """
    values, names = parts.to_numpy(), pd.Index([*parts.columns, ""])
    order = np.argsort(values, axis=1, kind="stable")[:, :n_reasons]
    effects = np.take_along_axis(values, order, axis=1).clip(max=0) + 0.0
    columns = {}
    for rank in range(order.shape[1]):
        codes = np.where(effects[:, rank] < 0, order[:, rank], len(names) - 1)
        columns[f"reason_{rank + 1}"] = names.take(codes)
        columns[f"effect_{rank + 1}"] = effects[:, rank]
    total = values.sum(axis=1)
    return pd.DataFrame(columns, index=parts.index).assign(
        other_effects=total - effects.sum(axis=1),
        # It is the same in every row, but for rounding.
        reference_score=np.round(np.median(scores - total), 10),
        model_score=scores,
    )
