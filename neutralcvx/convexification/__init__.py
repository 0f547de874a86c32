"""A convex relaxation of η-neutral logistic regression, and a certificate of global optimality."""

from neutralcvx.convexification._certificate import Certificate, certify
from neutralcvx.convexification._relaxation import relax

__all__ = ["Certificate", "certify", "relax"]
