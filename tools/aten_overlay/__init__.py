"""Fast batched torch.linalg in a stock torch. Importing this changes nothing, and loads no torch.

import aten_overlay
aten_overlay.enable()
"""

from .dropin.ex import eigh_ex, svd_ex
from .dropin.explain import Explanation, Step, explain
from .dropin.switch import disable, enable, enabled, forced, is_enabled, route_counts
from .errors import OverlayError
from .functions import (
    map_eigenvalues,
    map_singular_values,
    matrix_logh,
    matrix_powh,
    matrix_sqrth,
    polar,
)
from .functions.factorizations import (
    cholesky_update,
    generalized_eigh,
    nearest_rotation,
    pivoted_qr,
    solve_tridiagonal,
)
from .functions.general import (
    matrix_log,
    matrix_sqrt,
    schur,
    solve_discrete_are,
    solve_discrete_lyapunov,
    solve_sylvester,
)
from .sharding import register_sharding_rules

__version__ = "0.2.0"

__all__ = [
    "Explanation",
    "OverlayError",
    "Step",
    "cholesky_update",
    "disable",
    "eigh_ex",
    "enable",
    "enabled",
    "explain",
    "forced",
    "generalized_eigh",
    "is_enabled",
    "map_eigenvalues",
    "map_singular_values",
    "matrix_log",
    "matrix_logh",
    "matrix_powh",
    "matrix_sqrt",
    "matrix_sqrth",
    "nearest_rotation",
    "pivoted_qr",
    "polar",
    "register_sharding_rules",
    "route_counts",
    "schur",
    "solve_discrete_are",
    "solve_discrete_lyapunov",
    "solve_sylvester",
    "solve_tridiagonal",
    "svd_ex",
]
