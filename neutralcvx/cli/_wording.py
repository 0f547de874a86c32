"""The library's messages in the words of the command line. Users' own text is never touched."""

import re
from collections.abc import Collection

_SAME_NAME = (
    *("sensitive_proba", "target_noise", "viewpoint_noise", "min_ratio", "time_limit"),
    *("min_impact_ratio", "selection_rate", "conditional_on", "control_features"),
    *("proxy_estimator", "reference_group", "n_estimators", "monotone_constraints"),
)
_WORDS = {
    "forbid it with coef_constraints": "use --model boosting with --monotone-constraints",
    'the default constrain="both"': "the default --constrain both",
    "give them one label in sensitive_features, or add their columns of sensitive_proba together": (
        "use --pool-below"
    ),
    "merge small groups,": "pool small groups with --pool-below,",
    "another threshold": "a lower --threshold",
    "state the threshold": "state the --threshold",
    'constrain="probabilities"': "--constrain probabilities",
    'proxy_estimator="weighted"': "--proxy-estimator weighted",
    "sensitive_features": "--sensitive",
    "sample_weight": "--weight",
    "pos_label": "--positive",
    "y_true": "--target",
    "y_pred": "--prediction",
    "guarantee_": "the guarantee",
} | {name: "--" + name.replace("_", "-") for name in _SAME_NAME}
_KNOWN = "|".join(map(re.escape, _WORDS))
_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
# These are everyday words too, and so count only where a message starts by refusing them.
_EVERYDAY = "eta|C|alpha|solver|constrain|threshold|confidence|difference|cuts"
_REFUSED = rf"^(?:{_EVERYDAY})(?= must|=| applies| has| needs| compares| cannot)"
_REFUSED += r"|(?<![\w-])(?:eta|difference)(?==)"  # anywhere in a list of conflicting bounds


def in_option_names(message: object, own: Collection[str] = ()) -> str:
    """A message with the library's arguments as flags, except in quotes and in the `own` texts."""
    at_risk = sorted((text for text in own if re.search(_KNOWN, text)), key=len, reverse=True)
    kept = "|".join([_QUOTED, *map(re.escape, at_risk)])
    pattern = rf"(?P<kept>{kept})|(?P<refused>{_REFUSED})|(?:(?<![\w-])|(?=,))(?:{_KNOWN})(?!\w)"

    def reworded(found: re.Match[str]) -> str:
        return found["kept"] or (f"--{found[0]}" if found["refused"] else _WORDS[found[0]])

    return re.sub(pattern, reworded, str(message))
