"""The methods of the study `surrogates`: the package's, and those in a user's files."""

from collections.abc import Iterable
from pathlib import Path
from tokenize import open as open_source
from typing import Any, NamedTuple

from neutralcvx import InputError, surrogates
from neutralcvx.solvers import SCP, ConvexConcaveStep

CCP = "Convex-concave"
_GENERAL = {
    "SCP": SCP(),
    "Covariance": surrogates.Covariance(),
    "Signed covariance": surrogates.SignedCovariance(),
    "Linearization": surrogates.Linearization(),
}
_FOR_CLASSIFIERS = {
    "Upper bound": surrogates.UpperBound(),
    "Positive means": surrogates.PositiveMeans(),
    "Hinge bound": surrogates.HingeBound(),
    "Logistic bound": surrogates.LogisticBound(),
    "SearchFair": surrogates.SearchFair(),
}
_FOR_REGRESSION = {"Explained variance": surrogates.ExplainedVariance()}
_BUILT_IN = _GENERAL | _FOR_CLASSIFIERS | _FOR_REGRESSION | {CCP: SCP(step=ConvexConcaveStep())}


class Method(NamedTuple):
    """A built-in method, or a class in a file. The text travels, so a worker needs no file."""

    name: str
    file: str = ""
    source: str = ""

    def build(self) -> Any:
        """The solver or the surrogate."""
        return _classes(self.file, self.source)[self.name]() if self.file else _BUILT_IN[self.name]


def built_in(is_regression: bool) -> list[Method]:
    """SCP, and the surrogates for that kind of model."""
    return list(map(Method, _GENERAL | (_FOR_REGRESSION if is_regression else _FOR_CLASSIFIERS)))


def in_files(files: Iterable[Path]) -> list[Method]:
    """Each `Surrogate` class that the files define, unless its name starts with an underscore."""
    methods: dict[str, Method] = {}
    for file in files:
        with open_source(file) as stream:
            source = stream.read()
        if not (names := _classes(str(file), source)):
            raise InputError(f"{file} defines no class that derives from Surrogate.", "surrogates")
        for name in names:
            if name in methods or name in _BUILT_IN:
                raise InputError(f"The name {name} in {file} is taken. Rename it.", "surrogates")
            methods[name] = Method(name, str(file), source)
    return list(methods.values())


def _classes(file: str, source: str) -> dict[str, type]:
    namespace: dict[str, Any] = {"__name__": __name__, "__file__": file}
    exec(compile(source, file, "exec"), namespace)
    return {
        name: value
        for name, value in namespace.items()
        if isinstance(value, type) and issubclass(value, surrogates.Surrogate)
        if value.__module__ == __name__ and not name.startswith("_")
    }
