"""A convex relaxation, a global solver, and certificates of global optimality."""

from neutralcvx.convexification._branch_and_bound import BranchAndBound
from neutralcvx.convexification._certificate import (
    Certificate,
    certify,
    conclude,
    declined,
    obstacle_to,
)
from neutralcvx.convexification._proof_file import save_proof
from neutralcvx.convexification._relaxation import relax
from neutralcvx.convexification._search import GlobalSearch

__all__ = ["BranchAndBound", "Certificate", "certify", "relax", "save_proof"]
