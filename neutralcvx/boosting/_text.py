"""LightGBM's text format for models, which is the only way to rescale trees and join models."""

import re
from dataclasses import dataclass
from typing import Self

import lightgbm
import numpy as np

_VALUES = re.compile(r"^(leaf_value|internal_value)=(.*)$", re.MULTILINE)


@dataclass(frozen=True)
class ModelText:
    """A model's header, its trees round by round and within a round by class, and the rest."""

    header: str
    trees: list[str]
    footer: str

    @classmethod
    def of(cls, booster: lightgbm.Booster) -> Self:
        """The trees that the booster's `predict` uses."""
        body, footer = booster.model_to_string().split("\nend of trees\n", 1)
        header, *trees = re.split(r"^Tree=\d+\n", body + "\n", flags=re.MULTILINE)
        return cls(header, trees, footer)

    def field(self, name: str) -> str | None:
        """A line of the header, such as "objective"."""
        found = re.search(rf"^{name}(?:=(.*))?$", self.header, re.MULTILINE)
        return found and (found[1] or "")

    @property
    def slopes(self) -> list[int]:
        """Each column's monotone constraint; empty if none were stated."""
        return [int(slope) for slope in (self.field("monotone_constraints") or "").split()]

    @property
    def categorical(self) -> list[int]:
        """The positions of the columns that list their categories, and not a range."""
        return [place for place, info in enumerate(self._infos) if info[0] not in "[n"]

    @property
    def numeric(self) -> list[int]:
        """The positions of the columns that have a range. One that could not be split has none."""
        return [place for place, info in enumerate(self._infos) if info[0] == "["]

    @property
    def _infos(self) -> list[str]:
        return (self.field("feature_infos") or "").split()

    def booster(self, trees: list[str]) -> lightgbm.Booster:
        """The model with other trees."""
        header = re.sub(r"^tree_sizes=.*\n", "", self.header, flags=re.MULTILINE)
        body = "".join(f"Tree={number}\n{tree}" for number, tree in enumerate(trees))
        return lightgbm.Booster(model_str=f"{header}{body}end of trees\n{self.footer}")


def rescaled(tree: str, factor: float, shift: float = 0.0) -> str:
    """The tree whose output is factor · this one's + shift."""

    def line(found: re.Match[str]) -> str:
        values = factor * np.array(found[2].split(), dtype=float) + shift
        return f"{found[1]}={' '.join(map(repr, values.tolist()))}"

    return _VALUES.sub(line, tree)
