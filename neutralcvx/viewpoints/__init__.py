"""Labels, probabilities or a model, turned into g(v | x)."""

from neutralcvx.viewpoints._correction import sharpened_by_inputs
from neutralcvx.viewpoints._cross_fitting import (
    class_probabilities,
    cross_fitted,
    fit_clone,
    out_of_fold,
    unseen_by_fold,
)
from neutralcvx.viewpoints._fitted import FittedViewpoint, Given
from neutralcvx.viewpoints._groups import (
    ASSUMPTIONS,
    Groups,
    proxy_methods,
    regression_matrix,
)
from neutralcvx.viewpoints._labelling import inverse_chances, read_label_proba
from neutralcvx.viewpoints._labels import (
    MAX_GROUPS,
    UNKNOWN,
    as_frame,
    check_groups,
    encode_groups,
    encode_known,
    encode_labels,
    has_label,
    match_groups,
    read_classes,
    read_target,
    renumber,
)
from neutralcvx.viewpoints._models import fit_viewpoints
from neutralcvx.viewpoints._screening import screen, screen_columns, screen_groups
from neutralcvx.viewpoints._several import Proxy, Viewpoints, as_attribute, declare, is_continuous
from neutralcvx.viewpoints._strata import (
    OUTSIDE,
    Strata,
    describe_lone_groups,
    find_positive,
    read_controls,
    read_strata,
)
from neutralcvx.viewpoints._values import (
    ContinuousViewpoint,
    DeferredGroups,
    DiscreteViewpoint,
    Viewpoint,
    given_groups,
    sparse_groups,
)

__all__ = ["ContinuousViewpoint", "DiscreteViewpoint", "Proxy", "Viewpoints"]
