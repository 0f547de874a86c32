"""Labels, probabilities or a model, turned into g(v | x)."""

from neutralcvx.viewpoints._declare import PROXY_ESTIMATORS, declare, is_continuous
from neutralcvx.viewpoints._fitted import ASSUMPTIONS, FittedViewpoint, Given, RegressedProxy
from neutralcvx.viewpoints._folds import fit_clone, out_of_fold
from neutralcvx.viewpoints._known import (
    UNKNOWN,
    check_proxy,
    encode_known,
    has_label,
    holds_labels,
    looks_random,
    match_labels,
    require_label,
)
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
from neutralcvx.viewpoints._memberships import (
    debias,
    debiased_extremes,
    estimate_groups,
    labelled_share,
    regress,
    regression_matrix,
)
from neutralcvx.viewpoints._models import as_attribute, fit_viewpoints
from neutralcvx.viewpoints._screening import screen, screen_columns, screen_groups
from neutralcvx.viewpoints._several import Proxy, Viewpoints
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
)

__all__ = ["ContinuousViewpoint", "DiscreteViewpoint", "Proxy", "Viewpoints"]
