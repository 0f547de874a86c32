"""The one migration of estimators that an earlier release pickled.

A pickle names each object's class and holds its attributes. Here the old names lead to today's
classes, and the old attributes to today's. No other module knows of either.
"""

import pickle
from collections.abc import Callable
from importlib import import_module
from inspect import Parameter, signature
from os import PathLike
from typing import Any, TypeAlias

State: TypeAlias = dict[str, Any]

# By an old class's name: the module and name of today's, and what the old one stood for.
_SUCCESSORS: dict[str, tuple[str, str, State]] = {
    "DecisionResult": ("solvers", "Result", {"_was": "DecisionResult"}),
    "ShrunkResult": ("solvers", "Result", {"_was": "ShrunkResult"}),
    "BesideProxy": ("viewpoints", "FittedViewpoint", {"proxy_columns": []}),
    "WeightedProxy": ("viewpoints", "FittedViewpoint", {"proxy_method": "weighted"}),
    "RegressedProxy": ("viewpoints", "FittedViewpoint", {"proxy_method": "regression"}),
    "LearntProxy": ("viewpoints", "FittedViewpoint", {"proxy_method": "learnt"}),
    "_Scorer": (
        "metrics._scorer",
        "_Scorer",
        {"_proxy_estimator": "weighted", "_metric": "eta_hat"},
    ),
}
# Where an estimator lacked a parameter, it behaved as with today's default, but for these.
_OLD_DEFAULTS = {"proxy_estimator": "weighted"}


def load_pickle(path: str | PathLike[str]) -> Any:
    """Open a file of `pickle.dump` or `joblib.dump`, whichever release of neutralcvx wrote it.

    The estimators in it, also those inside a pipeline or a search, become today's and predict as
    they did. scikit-learn must be the version that wrote the file. Like any pickle, the file can
    run code, so open only one that you trust.
    """
    from unittest.mock import patch

    from joblib import load, numpy_pickle

    class Migration(numpy_pickle.NumpyUnpickler):
        dispatch = numpy_pickle.NumpyUnpickler.dispatch.copy()

        def find_class(self, module: str, name: str) -> Any:
            return _successor(module, name) or super().find_class(module, name)

        def load_build(self) -> None:
            if isinstance(self.stack[-1], dict):
                self.stack[-1] = _upgrade(*self.stack[-2:])
            super().load_build()

        dispatch[pickle.BUILD[0]] = load_build

    # joblib reads both kinds of file, compressed or not, but takes no unpickler as an argument.
    with patch.object(numpy_pickle, "NumpyUnpickler", Migration):
        return load(path)


def _today(module: str, name: str) -> Any:
    return getattr(import_module(f"neutralcvx.{module}"), name, None)


class _Replaced:
    """An object of a class that is gone, until its state arrives."""


def _successor(module: str, name: str) -> Any:
    """Today's class or function, which may have moved within its package; None for a stranger."""
    top, package, *_ = f"{module}.".split(".")
    if top != "neutralcvx" or not package:
        return None
    return type(name, (_Replaced,), {}) if name in _SUCCESSORS else _today(package, name)


def _upgrade(blank: Any, state: State) -> State:
    """The attributes that a `blank` object has today. Today's own pass unchanged."""
    if isinstance(blank, _Replaced):
        module, name, implied = _SUCCESSORS[type(blank).__name__]
        blank.__class__, state = _today(module, name), implied | state
    for kind in type(blank).__mro__:  # a user's class may derive from one of ours
        if kind.__module__.startswith("neutralcvx."):
            state = _UPGRADES.get(kind.__name__, dict)(state)
            if hasattr(kind, "get_params") and "__init__" in vars(kind):
                state = _defaults(kind, blank) | state
    return state


def _defaults(kind: type, blank: Any) -> State:
    """The parameters of an estimator or a solver, but for those that its class fixes."""
    parameters = signature(kind).parameters.values()
    optional = [one for one in parameters if one.default is not Parameter.empty]
    optional = [one for one in optional if not hasattr(type(blank), one.name)]
    return {one.name: _OLD_DEFAULTS.get(one.name, one.default) for one in optional}


def _result(state: State) -> State:
    """Two subclasses had messages of their own."""
    was, status = state.pop("_was", None), state["status"]
    if was == "ShrunkResult":
        how = "replaced by" if status == "constant" else "shrunk towards"
        state["explanation"] = f"The solver's point was {how} the constant model."
    elif was == "DecisionResult" and status in ("constant", "converged"):
        found = _today("decisions", "FOUND" if len(state["history"]) > 1 else "NOT_NEEDED")
        state["explanation"] = state["details"]["caveat"] if status == "constant" else found
    return state


def _guarantee(state: State) -> State:
    """Each bound was a field, rows were always set aside, and labels had to be random."""
    if "remarks" not in state:
        doubt = "" if state["labels_look_random"] else ", and they do not look like one"
        is_partial = 0 < state["n_labelled"] < state["n_rows"] and not state["is_constant"]
        state["remarks"] = [f"The labelled rows must be a random sample{doubt}."] * is_partial
        state |= {"sets_rows_aside": True, "small_groups": [], "measure": "accuracy"}
    if "bounds" not in state:
        eta = state["eta"]
        ceiling = [_today("constraints", "Ceiling")(eta)] if eta < float("inf") else []
        state["bounds"] = (*ceiling, *_today("constraints", "read_bounds")(state))
    return state


def _regression(state: State) -> State:
    """Only the densities were bounded."""
    return {"constrain": "probabilities"} | state


def _fitted_model(state: State) -> State:
    """The first release had no strata, and neither estimated the chance of a label."""
    return {"_strata": None, "label_proba_": None} | state if "eta_" in state else state


def _surrogate(state: State) -> State:
    """A surrogate's fit kept no viewpoint model, so `measure_eta` takes the viewpoint as given."""
    given = [_today("viewpoints", "FittedViewpoint")("viewpoint")]
    return {"_viewpoints": given} | state if "eta_" in state else state


def _post_processor(state: State) -> State:
    """The first release had no threshold, and neither shared the other estimators' attributes."""
    if isinstance(groups := state.get("_groups"), list):
        groups = _today("estimators._rule_groups", "RuleGroups")(state["_viewpoints"], groups)
        base = _today("estimators._base_model", "Classifier")(state["estimator_"])
        state |= {"_groups": groups, "_base": base, "threshold_": 0.5, "lottery_": 0.0}
    if groups is None:
        return state
    return {"_viewpoints": groups.viewpoints, "_strata": groups.strata} | state


_UPGRADES: dict[str, Callable[[State], State]] = {
    "FittedViewpoint": lambda state: {"proxy_names": [], "absent": [], "label_proba": None} | state,
    "Guarantee": _guarantee,
    "NeutralLinearRegression": _regression,
    "NeutralModel": _fitted_model,
    "NeutralPostProcessor": _post_processor,
    "Result": _result,
    "_SurrogateModel": _surrogate,
}
