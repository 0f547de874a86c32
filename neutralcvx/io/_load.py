"""Opening a model file of any version. See docs/model-file.md."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from neutralcvx.io._cells import quote
from neutralcvx.io._model import TableModel
from neutralcvx.io._predictor import FORMAT, MAX_MODEL_BYTES, VERSION
from neutralcvx.io._trees import TreeModel


def load_model(path: str | Path) -> TableModel | TreeModel:
    """Open a model file. It is plain JSON, so opening it runs no code.

    Raises
    ------
    ValueError
        If the file is damaged, is no model file, or is of a later version than this release reads.
    """
    path = Path(path)
    remedy = "Restore it from a copy, or write it again with `neutralcvx fit`."
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise ValueError(f"{path} is no model file: those are under {MAX_MODEL_BYTES // 10**6} MB.")
    try:
        document = json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"{path} is not a model file, or is cut short or damaged: {error}. {remedy}"
        ) from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f'{path} is not a model file: it lacks "format": "{FORMAT}".')
    version: Any = document.get("version")
    if version not in range(1, VERSION + 1):
        raise ValueError(
            f"{path} is a model file of version {version!r}, and this release "
            f"reads up to version {VERSION}. If it comes from a newer release, upgrade "
            "neutralcvx."
        )
    if version < VERSION:  # to which these keys meant nothing
        document = {name: document[name] for name in document.keys() - {"positive", "summary"}}
    kind = TreeModel if version == 2 or (version > 2 and "trees" in document) else TableModel
    try:
        return TypeAdapter[Any](kind).validate_json(json.dumps(document), strict=True)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"])) or "model"
        raise ValueError(f"{path} is damaged at {place}: {fault['msg']}. {remedy}") from error


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An object of JSON. A key that stands twice would silently lose a value."""
    if len(found := dict(pairs)) < len(pairs):
        uses = Counter(name for name, _ in pairs)
        raise ValueError(f"it repeats {quote(name for name in found if uses[name] > 1)}")
    return found
