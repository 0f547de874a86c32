"""Check a saved proof against the rows, in interval arithmetic.

This package imports nothing from the rest of neutralcvx. Every number that a verdict rests on is a
ball of the Arb library, which holds the exact result. Floating point only suggests where to look.
"""

from neutralcvx.checker._balls import Refuted
from neutralcvx.checker._check import Verdict, check_proof

__all__ = ["Refuted", "Verdict", "check_proof"]
