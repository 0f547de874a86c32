"""A model that meets its bounds in the population, at a stated confidence."""

from neutralcvx.guarantees._evidence import Evidence
from neutralcvx.guarantees._guarantee import Guarantee
from neutralcvx.guarantees._selection import select
from neutralcvx.guarantees._split import is_rigid, split_rows

__all__ = ["Guarantee"]
