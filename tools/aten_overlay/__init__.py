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
from .sharding import register_sharding_rules

__version__ = "0.2.0"

__all__ = [
    "Explanation",
    "OverlayError",
    "Step",
    "disable",
    "eigh_ex",
    "enable",
    "enabled",
    "explain",
    "forced",
    "is_enabled",
    "map_eigenvalues",
    "map_singular_values",
    "matrix_logh",
    "matrix_powh",
    "matrix_sqrth",
    "polar",
    "register_sharding_rules",
    "route_counts",
    "svd_ex",
]
