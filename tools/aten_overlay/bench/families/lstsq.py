"""Least squares, with each driver."""

from collections.abc import Callable

from torch import linalg

from .. import ratios, systems
from ..op import Op, both, cubic
from ..systems import System


def _lstsq(driver: str | None, kind: Callable[[System], System] = systems.tall) -> Op:
    return Op(
        lambda A, B: linalg.lstsq(A, B, driver=driver).solution,
        both,
        ratios.lstsq,
        cubic(5 / 3, 3.5),
        kind,
    )


OPS = {
    "lstsq": _lstsq(None),
    "lstsq_deficient": _lstsq(None, systems.deficient),
    "lstsq_gels": _lstsq("gels"),
    "lstsq_gelsd": _lstsq("gelsd"),
    "lstsq_gelss": _lstsq("gelss"),
}
