"""Which of LightGBM's settings a user may give in `params`.

LightGBM ignores a name that it does not know, and a setting that does not apply. It knows most
settings by several names, and some values end the process. So only what is listed here reaches it.
"""

from collections.abc import Mapping
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any

import joblib
import numpy as np

from neutralcvx._validation import check_choice, check_flag
from neutralcvx.exceptions import InputError

# Each main name has its type, or its choices. These say how LightGBM runs, and not what it fits.
_OF_THE_RUN: dict[str, Any] = {
    **dict.fromkeys(("num_threads", "verbosity"), int),
    **dict.fromkeys(("deterministic", "force_col_wise", "force_row_wise"), bool),
}
_ALLOWED: dict[str, Any] = {
    **dict.fromkeys(("num_leaves", "max_depth", "min_data_in_leaf", "bagging_freq"), int),
    **dict.fromkeys(("max_bin", "min_data_in_bin", "bin_construct_sample_cnt", "max_drop"), int),
    **dict.fromkeys(("min_data_per_group", "max_cat_threshold", "max_cat_to_onehot"), int),
    **dict.fromkeys(("learning_rate", "lambda_l1", "lambda_l2", "path_smooth"), float),
    **dict.fromkeys(("min_sum_hessian_in_leaf", "min_gain_to_split", "max_delta_step"), float),
    **dict.fromkeys(("bagging_fraction", "feature_fraction", "feature_fraction_bynode"), float),
    **dict.fromkeys(("cat_l2", "cat_smooth", "monotone_penalty", "scale_pos_weight"), float),
    **dict.fromkeys(("drop_rate", "skip_drop", "top_rate", "other_rate"), float),
    **dict.fromkeys(("extra_trees", "is_unbalance", "boost_from_average"), bool),
    **dict.fromkeys(("use_missing", "zero_as_missing"), bool),
    "boosting": ("gbdt", "dart"),
    "data_sample_strategy": ("bagging", "goss"),
    "monotone_constraints_method": ("basic",),  # the others are not monotone where X has gaps
    "interaction_constraints": list,
    **_OF_THE_RUN,
}
# As `LGBMClassifier` spells them.
_SPELLINGS = {
    "boosting_type": "boosting",
    "colsample_bytree": "feature_fraction",
    "min_child_samples": "min_data_in_leaf",
    "min_child_weight": "min_sum_hessian_in_leaf",
    "min_split_gain": "min_gain_to_split",
    "n_jobs": "num_threads",
    "reg_alpha": "lambda_l1",
    "reg_lambda": "lambda_l2",
    "subsample": "bagging_fraction",
    "subsample_for_bin": "bin_construct_sample_cnt",
    "subsample_freq": "bagging_freq",
    "verbose": "verbosity",
}
# The value at which a setting asks for nothing, where that is not 0 or False.
_IDLE = {"bagging_fraction": 1, "scale_pos_weight": 1}
_REMEDIES = {
    **dict.fromkeys(("n_estimators", "num_iterations"), "Use the argument n_estimators."),
    **dict.fromkeys(("random_state", "seed"), "Use the argument random_state."),
    **dict.fromkeys(("objective", "num_class", "metric"), "Leave it out: the loss is log-loss."),
    "monotone_constraints": "Use the argument monotone_constraints.",
    "categorical_feature": "Use the argument categorical_feature.",
    "class_weight": "Use scale_pos_weight, or sample_weight.",
    "eta": "Use learning_rate, or for the bound the argument eta.",
}


def for_new_forest(params: Any, n_classes: int, slopes: list[int]) -> dict[str, Any]:
    """`params` under LightGBM's main names, given each column's monotone constraint."""
    settings, keys = _read(params)
    is_goss = settings.get("data_sample_strategy") == "goss"
    is_bagged = settings.get("bagging_freq", 0) > 0 and not is_goss
    is_dart = settings.get("boosting") == "dart"
    for names, is_met, need in [
        (["bagging_fraction"], is_bagged, "a bagging_freq of 1 or more, and no 'goss'"),
        (["top_rate", "other_rate"], is_goss, "data_sample_strategy='goss'"),
        (["drop_rate", "skip_drop", "max_drop"], is_dart, "boosting='dart'"),
        (["scale_pos_weight", "is_unbalance"], n_classes == 2, "a y of two classes"),
        (["monotone_penalty"], any(slopes), "the argument monotone_constraints"),
        (["path_smooth"], not any(slopes), "a model with no monotone_constraints to break"),
        (["zero_as_missing"], settings.get("use_missing", True), "use_missing=True"),
    ]:
        for name in names:
            if not is_met and settings.get(name) not in (None, _IDLE.get(name, 0)):
                raise InputError(
                    f"params[{keys[name]!r}] needs {need}. Otherwise leave it out.", "params"
                )
    for group in settings.get("interaction_constraints", ()):
        if not set(group) <= set(range(len(slopes))):
            raise InputError(
                f"params['interaction_constraints'] has the positions {group}, but those of X run "
                f"from 0 to {len(slopes) - 1}.",
                "params",
            )
    return settings


def beside_init_model(params: Any) -> dict[str, Any]:
    """`params` under LightGBM's main names, where the forest has been grown already."""
    settings, keys = _read(params)
    for name, key in keys.items():
        if name not in _OF_THE_RUN:
            raise InputError(
                f"params[{key!r}] cannot change init_model, whose trees are grown already. Leave "
                "it out, or fit that model with it.",
                "params",
            )
    return settings


def _read(params: Any) -> tuple[dict[str, Any], dict[str, str]]:
    """The value and the user's key for each main name. None stands for the default."""
    if not isinstance(params, Mapping | None):
        raise InputError(f"params must be a dict of LightGBM's; got {params!r}.", "params")
    settings: dict[str, Any] = {}
    keys: dict[str, str] = {}
    for key, value in (params or {}).items():
        if (name := _SPELLINGS.get(key, key)) not in _ALLOWED:
            raise InputError(f"params cannot hold {key!r}. {_remedy(key)}", "params")
        if value is None:
            continue
        if name in keys:
            raise InputError(
                f"params has both {keys[name]!r} and {key!r}. Keep one of them.", "params"
            )
        settings[name], keys[name] = _checked(f"params[{key!r}]", value, _ALLOWED[name]), key
    if threads := settings.get("num_threads"):
        # Negative numbers count as in scikit-learn. Too many threads would end the process.
        cores = joblib.cpu_count()
        settings["num_threads"] = (
            min(threads, cores) if threads > 0 else max(cores + 1 + threads, 1)
        )
    return settings, keys


def _remedy(key: Any) -> str:
    known = [*_ALLOWED, *_SPELLINGS, *_REMEDIES]
    for close in get_close_matches(str(key), known, n=1, cutoff=0.8):
        return _REMEDIES.get(close, f"Did you mean {close!r}?")
    return (
        "For an alias use LightGBM's main name, and else leave it out. The settings allowed are "
        f"{', '.join(sorted(_ALLOWED))}."
    )


def _checked(name: str, value: Any, kind: Any) -> Any:
    """A plain value of its kind, which LightGBM reads back from text. It checks the range."""
    if isinstance(kind, tuple):
        check_choice(name, value, kind)
        return value
    if kind is bool:
        check_flag(name, value)
        return bool(value)
    if kind is list:
        if _is_list(value) and all(
            _is_list(group) and len(group) and all(isinstance(j, Integral) for j in group)
            for group in value
        ):
            return [[int(j) for j in group] for group in value]
        raise InputError(
            f"{name} must be lists of positions, as in [[0, 1], [2]]; got {value!r}.", "params"
        )
    if isinstance(value, Integral if kind is int else Real) and abs(float(value)) < 2**31:
        return kind(value)
    wanted = "a whole number" if kind is int else "a number"
    raise InputError(f"{name} must be {wanted} below 2**31 in size; got {value!r}.", "params")


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | set | range | np.ndarray)
