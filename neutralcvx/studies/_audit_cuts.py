"""What an audit finds of the decisions to select the rows with the highest scores."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from neutralcvx._intervals import Interval
from neutralcvx._ranking import Cuts, Ranking
from neutralcvx._typing import Array
from neutralcvx.metrics import Rates, WorstCuts
from neutralcvx.viewpoints import Groups

_N_LISTED = 17


@dataclass(frozen=True)
class CutQuestion:
    """The scores (n_rows,) to cut, and where. `exact_eta` is that of a continuous viewpoint."""

    scores: Array
    cuts: Cuts
    confidence: float
    exact_eta: float | None

    def measures(self, groups: Groups, selected: int | None) -> dict[str, Interval]:
        """η̂ and the impact ratio, each at its worst cut. `selected` is 1 for the rows above."""
        worst = WorstCuts(self.scores, None, groups, self.cuts, least=0)
        found = {
            "eta_hat_at_cuts": worst.eta_hat() if self.exact_eta is None else self.exact_eta,
            "impact_ratio_at_cuts": np.nan if selected is None else worst.impact_ratio(selected),
        }
        return {name: Interval(value, np.nan, np.nan) for name, value in found.items()}

    def table(self, groups: Groups, selected: int | None) -> pd.DataFrame:
        """Both measures at evenly spaced cuts, with intervals that all hold at once."""
        ranking = Ranking(self.scores, groups.weight / groups.weight.sum(), self.cuts)
        grid = np.linspace(*self.cuts, _N_LISTED if len(ranking.quantiles) else 0)
        listed, rows = np.unique([np.abs(ranking.quantiles - one).argmin() for one in grid]), []
        for cut in listed:
            outcome = np.eye(2)[1 * (self.scores > ranking.below[cut])]
            rates = Rates.of(outcome, [0, 1], groups, 1 - (1 - self.confidence) / len(listed))
            share = ranking.quantiles[cut] if selected == 0 else 1 - ranking.quantiles[cut]
            rows.append(("eta_hat", share, *rates.eta_hat()))
            rows.append(("impact_ratio", share, *rates.impact_ratio(selected)))
        found = pd.DataFrame(rows, columns=["measure", "selection_rate", *Interval._fields])
        return found.sort_values(["measure", "selection_rate"], ignore_index=True)
