"""Read a proof, and refuse any array that is not of its kind and shape.

NumPy would broadcast a wrong shape, and read a wrong kind as a mask, and so check something else.
"""

import json
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from neutralcvx.checker._balls import require

FORMAT = 1
_ANY = None
_POSITIONS = {"columns", "separated", "used", "constraints_k"}
# The columns of each table that hold whole numbers, and the least that each may be.
_WHOLE = {
    "constraints": {0: 0, 1: -1, 2: 0, 4: 0},
    "indicators": {0: -1, 2: 0},
    "curves": {0: 0, 1: 0},
    "steps": {0: -1, 1: 0, 2: -1},
}


def read_proof(path: str | Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The statement and the arrays."""
    try:
        with np.load(path) as file:
            arrays = dict(file)
        statement = json.loads(arrays.pop("statement").item())
        version = statement["format"]
        shapes = _shapes(statement) if version == FORMAT else {}
    except (BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is not a proof file, or is damaged.") from error
    if version != FORMAT:
        raise ValueError(f"{path} has the format {version}, and this release reads {FORMAT}.")
    for name, array in arrays.items():
        stem, _, number = name.rpartition("_")
        kind = f"{stem}_k" if number.isdigit() else name
        require(kind in shapes and _fits(kind, array, shapes[kind]), f"Its {name} is malformed.")
    return statement, arrays


def _shapes(statement: dict[str, Any]) -> dict[str, tuple[int | None, ...]]:
    n_rows, n_inputs, _ = map(int, statement["shape"])
    lists = "multipliers", "multipliers_k", "around", *_POSITIONS
    shapes: dict[str, Any] = dict.fromkeys(lists, (_ANY,))
    shapes |= dict.fromkeys(("parabolas_k", "first_parabolas", "first_boxes"), (2, _ANY))
    shapes |= {"steps": (_ANY, 5)}
    if statement["model"] == "regression":
        own = {"coef": (n_inputs,), "curves": (_ANY, 3), "first_multiplier": (1,), "fraction": (1,)}
        return shapes | own
    n_classes = len(statement["classes"])
    n_scores = 1 if n_classes == 2 else n_classes
    shapes |= {"coef": (n_scores, n_inputs), "intercept": (n_scores,)}
    shapes |= {"constraints": (_ANY, 6), "indicators": (_ANY, 3)}
    return shapes | {"nu": (n_rows,), "q": (n_rows, n_classes)}


def _fits(kind: str, array: Any, shape: tuple[int | None, ...]) -> bool:
    pairs = zip(shape, array.shape, strict=False)
    if array.ndim != len(shape) or any(size not in (_ANY, own) for size, own in pairs):
        return False
    if kind in _POSITIONS:
        return array.dtype.kind == "i" and (array >= 0).all()
    if array.dtype != np.float64:
        return False
    whole = _WHOLE.get(kind, {})
    numbers = array[..., list(whole)]
    is_number = np.isfinite(array) | (np.isnan(array) & (kind == "indicators"))  # for no centre
    return is_number.all() and ((numbers == numbers.round()) & (numbers >= [*whole.values()])).all()
