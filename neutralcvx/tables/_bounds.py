"""The bounds in which a study's models differ, and a fit at each."""

import re
import warnings
from collections.abc import Callable, Collection
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier

from neutralcvx._validation import warn
from neutralcvx.estimators import eta_path
from neutralcvx.solvers import Status
from neutralcvx.tables._design import FitArguments, prefixed

_GRID_POWERS = (0.8, 0.6, 0.4, 0.2, 0.1)


class Level(NamedTuple):
    """How tight one model's bounds are: its η, impact ratio and difference. No η is no bound."""

    eta: float | None
    min_impact_ratio: float | None = None
    difference: float | None = None

    @property
    def name(self) -> str:
        """What a table calls its model."""
        if self.eta is None:
            return "no bound"
        bounds = {"impact ≥": self.min_impact_ratio, "difference ≤": self.difference}
        others = [f"{words} {value:g}" for words, value in bounds.items() if value is not None]
        return ", ".join([f"η = {self.eta:g}"] * (self.eta < np.inf or not others) + others)

    @property
    def file_name(self) -> str:
        """Such as "impact-0.8.json"."""
        return "-".join(self.name.replace("η", "eta").translate(_SIGNS).split()) + ".json"

    @staticmethod
    def is_file_name(file: str) -> bool:
        """Whether that is the `file_name` of some bound."""
        return re.fullmatch(r"(?:eta|impact|difference)-(?:\d|inf).*\.json", file) is not None

    @property
    def strictness(self) -> tuple[float, float]:
        """A key that sorts from the loosest to the tightest, with equal impact ratios together."""
        return self.min_impact_ratio or 0.0, -(self.eta or 0.0)


_SIGNS = str.maketrans("", "", "=≥≤,")
NO_BOUND = Level(None)


def achieved_etas(estimator: Any) -> dict[str, float]:
    """For each output that a fit bounds, its largest η of any viewpoint and estimate."""
    etas = estimator.etas_.max().clip(lower=0.0)
    return etas.rename(
        {} if is_classifier(estimator) else {"probabilities": "predictions"}
    ).to_dict()


def default_etas(unconstrained: Any) -> list[float]:
    """Round values below the unconstrained model's η, about evenly spaced in log(1 + η)."""
    etas = achieved_etas(unconstrained)
    # At 0, decisions and a regression's predictions can hardly be anything but constant.
    powers = (*_GRID_POWERS, 0.0 if list(etas) == ["probabilities"] else 0.05)
    return [float(f"{(1 + max(etas.values())) ** power - 1:.2g}") for power in powers]


def fit_unbounded(template: Any, design: FitArguments) -> Any:
    """The fit that ignores the viewpoints. It keeps any selection rate."""
    dropped = dict.fromkeys(
        {"min_ratio", "bounds", "confidence"} & {*template.get_params(deep=False)}
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # the neutral fits say the same
        free = _fit(template, design, Level(np.inf), solver="scp", **dropped)
    if not free.result_.converged:
        warn(f"The unconstrained fit did not converge. {free.result_.message}")
    return free


def fit_bounds(
    template: Any,
    design: FitArguments,
    chosen: Level | None,
    grid: Collection[Level],
    certify: bool = False,
    progress: Callable[[str], None] = lambda detail: None,
) -> dict[Level, Any]:
    """The `chosen` fit, and along paths in η those of a grid at which a model is found."""
    fits, failures = {}, []
    if chosen is not None:
        progress(chosen.name)
        with design.in_table_terms(), prefixed() as caught:
            fits[chosen] = _fit(template, design, chosen, **({"certify": True} if certify else {}))
            if fits[chosen].result_.status == Status.CONSTANT:
                caught.clear()  # the estimator can only guess at the cause, which a study tests
    rest = sorted({*grid} - {*fits}, key=lambda bound: bound.strictness)
    paths = [list(same) for _, same in groupby(rest, lambda bound: bound.min_impact_ratio)]
    for path in paths:
        progress(path[0].name if len(path) == 1 else f"{len(path)} values of η")
        try:
            fits |= _fit_path(template, design, path, is_quiet=chosen is not None)
        except ValueError as error:
            if len(path) == 1:
                failures.append(error)
            else:  # one bound that cannot be met must not cost the others
                paths += [[bound] for bound in path]
    if not fits:
        raise failures[0]
    for failure in failures:
        warn(f"Left out a model. {failure}")
    return fits


def _with_bound(template: Any, bound: Level) -> Any:
    own = {"eta": bound.eta, "min_impact_ratio": bound.min_impact_ratio}  # a difference is shared
    given = {name: value for name, value in own.items() if value is not None}
    return clone(template).set_params(**given)


def _fit(template: Any, design: FitArguments, bound: Level, **options: Any) -> Any:
    model = _with_bound(template, bound).set_params(**options)
    return model.fit(design.X, design.y, **design.keywords)


def _fit_path(
    template: Any, design: FitArguments, path: list[Level], is_quiet: bool
) -> dict[Level, Any]:
    prefix = f"With {path[0].name}: " * (len(path) == 1)
    with design.in_table_terms(), prefixed(prefix) as caught:
        if is_quiet:  # these fits only draw the curve around the chosen one
            warnings.simplefilter("ignore", UserWarning)
        model, etas = _with_bound(template, path[0]), [bound.eta or 0.0 for bound in path]
        fits = eta_path(model, design.X, design.y, etas=etas, **design.keywords)
        # The study itself says which models its cuts have made constant, and what helps.
        said = [one.result_.message for one in fits if "remedies" in one.result_.details]
        caught[:] = [one for one in caught if str(one.message) not in said]
    return dict(zip(path, fits, strict=True))
