"""A convex relaxation of η-neutral logistic regression, and a certificate of global optimality."""

from neutralcvx.convexification._certificate import Certificate, certify
from neutralcvx.convexification._relaxation import relax
from neutralcvx.convexification._surrogates import SURROGATES, Setting, Surrogate, solve_surrogate

__all__ = ["Certificate", "certify", "relax"]
