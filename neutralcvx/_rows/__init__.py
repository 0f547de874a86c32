"""Training rows: dense or sparse, in blocks, standardised on the fly, and sampled."""

from neutralcvx._rows._blocks import Block, Rows, add_up, heaviest_row
from neutralcvx._rows._design import (
    FAR,
    Design,
    FarColumns,
    Scaling,
    StandardisedDesign,
    crossed_sums,
)
from neutralcvx._rows._samples import ENOUGH_ROWS, TrainingRows, survey
