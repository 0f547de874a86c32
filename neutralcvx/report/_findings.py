"""An η or an impact ratio in words, with every estimate of it, and the verdict on four fifths."""

import numpy as np

from neutralcvx.report._sections import number, with_interval
from neutralcvx.studies import FOUR_FIFTHS, Finding, reaches_four_fifths


def stated(found: Finding, spec: str = ".3f") -> str:
    """The estimate with any interval; or the two of a proxy alone, each with its name."""
    main = with_interval(found[:3], spec)
    parts = [
        f"{main if value == found.estimate else number(value, spec)} by the {name} estimate"
        for name, value in found.both.items()
        if not np.isnan(value)
    ]
    return " and ".join(parts) or main


def briefly(found: Finding, spec: str = ".3f", between: str = " and ") -> str:
    """The bare numbers of `stated`."""
    return between.join(number(value, spec) for value in found.both.values() or [found.estimate])


def ratio_spec(impact: Finding) -> str:
    """A format in which no estimate of an impact ratio is rounded up to four fifths."""
    ratios = [impact.estimate, *impact.both.values()]
    gaps = [FOUR_FIFTHS - x for x in ratios if x < FOUR_FIFTHS and not reaches_four_fifths(x)]
    gap = min(gaps, default=1.0)
    return f".{min(1 - int(np.log10(gap)), 6) if gap <= 0.005 + 1e-12 else 2}f"


def verdict(impact: Finding) -> str:
    """An impact ratio, and where it lies beside four fifths."""
    if np.isnan(impact.estimate):
        return "undefined, since nobody is selected"
    text = stated(impact, ratio_spec(impact))
    if impact.meets_four_fifths is None:
        return f"{text}, but four fifths cannot be judged without a regression estimate"
    if not impact.both:
        side = "which meets" if impact.meets_four_fifths else "which is under"
    elif any(map(reaches_four_fifths, impact.both.values())) and not impact.meets_four_fifths:
        return f"{text}, and the lower of those is under four fifths"
    else:
        side = "so it meets" if impact.meets_four_fifths else "so it is under"
    is_in_doubt = reaches_four_fifths(impact.high) and not reaches_four_fifths(impact.low)
    return f"{text}, {side} four fifths" + ", though not beyond chance" * is_in_doubt
