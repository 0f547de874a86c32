"""Prediction with model-based neutrality (Fukuchi, Sakuma and Kamishima, 2013)."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from neutralcvx.exceptions import (
    FitWarning,
    InfeasibleError,
    InputError,
    InputWarning,
    SideEffectWarning,
)

if TYPE_CHECKING:
    from neutralcvx.estimators import (
        NeutralBoostingClassifier,
        NeutralLinearRegression,
        NeutralLogisticRegression,
        NeutralPostProcessor,
        eta_path,
    )
    from neutralcvx.viewpoints import Proxy, Viewpoints

__version__ = "0.1.0"
__all__ = [
    "FitWarning",
    "InfeasibleError",
    "InputError",
    "InputWarning",
    "NeutralBoostingClassifier",
    "NeutralLinearRegression",
    "NeutralLogisticRegression",
    "NeutralPostProcessor",
    "Proxy",
    "SideEffectWarning",
    "Viewpoints",
    "eta_path",
]


def __getattr__(name: str) -> Any:
    # Importing scikit-learn takes over a second, which `neutralcvx --help` should not pay.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    layer = "viewpoints" if name in ("Proxy", "Viewpoints") else "estimators"
    return getattr(import_module(f"{__name__}.{layer}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
