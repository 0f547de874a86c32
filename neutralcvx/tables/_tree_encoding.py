"""Numbers and categories as a frame for boosting, and its trees back on the table's columns."""

from typing import Any

import numpy as np
import pandas as pd

from neutralcvx.io import (
    CategoryColumn,
    CategorySplit,
    NumberColumn,
    NumberSplit,
    Tree,
    TreeModel,
)
from neutralcvx.tables._encoding import Encoding


class TreeEncoding(Encoding):
    """Numbers with missing cells at the mean, and categories by number; the last is any other."""

    @property
    def names(self) -> list[str]:
        """What each column of `transform` stands for."""
        return self.order

    def transform(self, inputs: pd.DataFrame) -> pd.DataFrame:
        """The frame, with the columns of the inputs."""
        columns: dict[str, Any] = dict(
            inputs[self.numeric].fillna(dict(zip(self.numeric, self.mean, strict=True))).items()
        )
        for name, levels in self.levels.items():
            codes = self._positions(name, inputs[name].cat) % (len(levels) + 1)
            columns[name] = pd.Categorical.from_codes(codes, pd.RangeIndex(len(levels) + 1))
        return pd.DataFrame(columns, index=inputs.index)[self.order]

    def model(self, estimator: Any, **facts: Any) -> TreeModel:
        """The model of a `NeutralBoostingClassifier` that was fitted on `transform`."""
        dump, means = (
            estimator.booster_.dump_model(),
            dict(zip(self.numeric, self.mean, strict=True)),
        )
        n_scores = dump["num_tree_per_iteration"]
        inputs = [
            NumberColumn(name=name, fill=float(means[name]))
            if name in means
            else CategoryColumn(name=name, levels=list(self.levels[name]))
            for name in self.order
        ]
        trees = [
            Tree(score=number % n_scores, root=self._node(tree["tree_structure"]))
            for number, tree in enumerate(dump["tree_info"])
        ]
        return TreeModel(intercept=[0.0] * n_scores, inputs=inputs, trees=trees, **facts)

    def _node(self, node: dict[str, Any]) -> Any:
        if "leaf_value" in node:
            return float(node["leaf_value"])
        name = self.order[node["split_feature"]]
        left, right = self._node(node["left_child"]), self._node(node["right_child"])
        if name not in self.levels:
            return NumberSplit(input=name, at_most=float(node["threshold"]), yes=left, no=right)
        levels, codes = self.levels[name], list(map(int, str(node["threshold"]).split("||")))
        is_left = np.isin(np.arange(len(levels)), codes)
        if len(levels) in codes:  # any other label goes left, and in a model file it goes to `no`
            is_left, left, right = ~is_left, right, left
        return CategorySplit(input=name, among=list(levels[is_left]), yes=left, no=right)
