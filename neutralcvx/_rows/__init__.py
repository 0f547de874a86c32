"""Training rows: dense or sparse, in blocks, standardised on the fly, merged and subsampled."""

from neutralcvx._rows._blocks import Block, Rows, add_up, stacked
from neutralcvx._rows._compact import distinct_rows, find_ties, heaviest_tie
from neutralcvx._rows._design import FAR, FarColumns, Scaling, StandardisedDesign, crossed_sums
from neutralcvx._rows._samples import ENOUGH_ROWS, TrainingRows, survey
