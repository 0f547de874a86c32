"""Labels, probabilities or a model, turned into g(v | x)."""

from neutralcvx.viewpoints._folds import fit_clone, out_of_fold
from neutralcvx.viewpoints._labels import (
    MAX_GROUPS,
    as_frame,
    check_groups,
    encode_groups,
    encode_labels,
    match_groups,
    read_classes,
    read_target,
)
from neutralcvx.viewpoints._models import (
    FittedViewpoint,
    as_attribute,
    fit_viewpoints,
    is_continuous,
)
from neutralcvx.viewpoints._screening import screen, screen_columns, screen_groups
from neutralcvx.viewpoints._several import Viewpoints, declared_entries
from neutralcvx.viewpoints._values import (
    ContinuousViewpoint,
    DeferredGroups,
    DiscreteViewpoint,
    Viewpoint,
    given_groups,
)

__all__ = ["ContinuousViewpoint", "DiscreteViewpoint", "Viewpoints"]
