"""What would make a guarantee cheaper, or possible: more labels, or pooled groups."""

import numpy as np

from neutralcvx._terms import option, pooling
from neutralcvx._validation import list_some
from neutralcvx.constraints import NOBODY, Indicators
from neutralcvx.guarantees._evidence import Evidence
from neutralcvx.guarantees._margins import Margins

_MOST_GROWTH = 10_000


def needs(actual: Margins, ideal: Margins, evidence: Evidence) -> tuple[int | None, int | None]:
    """The further labels and rows, to two digits, that would halve the failing tests' margins.

    Each is also to fall under half of what its bound allows. `ideal` are the margins with every
    row labelled. Short of that, a squared margin is linear in 1 / labels, and then in 1 / rows.
    """
    is_failing, share = actual.failing, evidence.n_scarce / evidence.n_rows
    allowed = np.broadcast_to(actual.widest_provable, is_failing.shape)
    now = actual.widths[is_failing] ** 2
    least = np.minimum(ideal.widths[is_failing] ** 2, now)
    aim = np.minimum(now, allowed[is_failing] ** 2) / 4
    with np.errstate(all="ignore"):
        by_labels = 1 / (share + (1 - share) * (aim - least) / (now - least))
        growth = np.where(aim > least, by_labels, least / aim / share).max()
    if not growth < _MOST_GROWTH:
        return None, None
    labels = (growth - 1) * evidence.n_scarce if evidence.n_labelled else 0
    rows = max(growth * evidence.n_scarce - evidence.n_rows, 0)
    return int(float(f"{np.ceil(labels):.2g}")), int(float(f"{np.ceil(rows):.2g}"))


def small_groups(margins: Margins) -> dict[int, tuple[float, float]]:
    """The cells of which not even parity can be proved, with a margin and what its bound allows."""
    places = np.nonzero(margins.unprovable & (margins.comparisons.reference != NOBODY))
    found = zip(
        margins.widths[places], margins.allowed[places[1]], margins.doubtful[places], strict=True
    )
    return {int(cell): (width, allowed) for width, allowed, cell in sorted(found)}


def describe_small_groups(small: dict[int, tuple[float, float]], cells: Indicators) -> str:
    """Name them, and say what pooling would give. A margin falls as the root of a group's size."""
    names = [group for _, group in cells.groups]
    if cells.within is not None:
        names = list(zip(names, cells.strata, strict=True))
    largest = max(small, key=lambda cell: cells.shares[cell])
    width, allowed = small[largest]
    found = f"is {width:.2g}" if np.isfinite(width) else "has no end"
    parts = [
        f"There are too few labelled rows of {list_some([names[cell] for cell in small])} to prove "
        f"even parity: the margin of error of {names[largest]!r} {found}, and the bound allows "
        f"{allowed:.2g}."
    ]
    peers = [x for x in np.argsort(cells.shares) if cells.peers[x] == cells.peers[largest]]
    pool = peers[: max(peers.index(largest) + 1, 2)]
    if len(pool) < len(peers) and np.isfinite(width):
        pooled = width * np.sqrt(cells.shares[largest] / cells.shares[pool].sum())
        verdict = "would do" if pooled < allowed else "needs a looser bound too"
        parts.append(
            f"If you {pooling()}, {list_some([names[cell] for cell in pool])} together would have "
            f"about {pooled:.2g}, which {verdict}."
        )
    plan = "`neutralcvx plan`" if option.as_flag("label_proba") else "plan_labels"
    return " ".join([*parts, f"To label where it helps most, see {plan}."])
