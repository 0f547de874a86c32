"""Groups within strata. Each such cell is compared with its stratum, and not with everybody."""

from dataclasses import dataclass, replace

import numpy as np

from neutralcvx._rows import Block, Rows
from neutralcvx._terms import option
from neutralcvx._typing import Array
from neutralcvx._validation import list_some, warn
from neutralcvx.constraints._indicators import Indicators
from neutralcvx.exceptions import InputError
from neutralcvx.viewpoints import MAX_GROUPS, Strata, describe_lone_groups


@dataclass(frozen=True)
class Cells:
    """The stratum and the group of each cell that has weight."""

    stratum: Array
    group: Array

    def expand(self, numbers: Array, g: Array) -> Array:
        """The memberships in the cells and then in the strata, from g of shape (n_groups, n)."""
        in_cells = (numbers == self.stratum[:, None]) * g[self.group]
        return np.vstack([in_cells, numbers == np.unique(self.stratum)[:, None]])


def cell_shares(strata: Strata, g: Array, weight: Array) -> Array:
    """Pr(stratum, v), and in a last column Pr(stratum), of shape (n_strata, n_groups + 1)."""
    places, size = strata.numbers + 1, len(strata.labels) + 1
    return np.array([np.bincount(places, row, size)[1:] for row in (*g * weight, weight)]).T


def find_cells(indicators: Indicators, strata: Strata, shares: Array) -> tuple[Cells, Indicators]:
    """The cells that `cell_shares` has found, and their indicators."""
    if indicators.continuous:
        raise InputError(
            f"{option.conditional_on} and {option.control_features} compare groups, and "
            f"{indicators.continuous[0].viewpoint.name} is continuous. Cut it into bands."
        )
    (stratum, group), labels = np.nonzero(shares[:, :-1] > 0), strata.labels
    if len(group) > MAX_GROUPS:
        raise InputError(
            f"{len(np.unique(stratum))} strata and {len(indicators.groups)} groups make "
            f"{len(group)} cells to bound; the limit is {MAX_GROUPS}. Merge the rare ones."
        )
    if negative := [(labels[s], indicators.groups[v][1]) for s, v in np.argwhere(shares < 0)]:
        warn(
            f"The regression estimate finds nobody in (stratum, group) {list_some(negative)}, so "
            "that is not bounded. Merge small strata, or label some rows."
        )
    for sentence in describe_lone_groups(shares[:, :-1], shares[:, -1]):
        warn(sentence)
    used, position = np.unique(stratum, return_inverse=True)
    return Cells(stratum, group), replace(
        indicators,
        groups=[indicators.groups[v] for v in group],
        shares=shares[stratum, group],
        others=[("stratum", labels[s], shares[s, -1]) for s in used],
        within=position,
    )


def stratify(rows: Rows, indicators: Indicators, strata: Strata) -> tuple[Rows, Indicators]:
    """Turn blocks that hold g, and last the position of the control value, into blocks of cells."""
    cells, indicators = find_cells(indicators, strata, rows.sum(_shares, strata)[0])
    return rows.map(_expanded, strata, cells), indicators


def _shares(block: Block, strata: Strata) -> tuple[Array]:
    strata = strata.on(block.viewpoint[-1], block.target)
    return (cell_shares(strata, block.viewpoint[:-1], block.weight),)


def _expanded(block: Block, strata: Strata, cells: Cells) -> Block:
    numbers = strata.on(block.viewpoint[-1], block.target).numbers
    return block._replace(viewpoint=cells.expand(numbers, block.viewpoint))
