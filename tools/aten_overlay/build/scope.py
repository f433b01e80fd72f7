"""Works out which OpInfos and which lane kernels the tests of a wheel have to cover."""

from ..commands import run
from ..dropin.switch import import_torch, route_counts
from ..series.model import Series
from ..series.state import State
from .places import Host

# The names in function_opinfos.py. No patch has these functions, so no trailer names them.
FUNCTION_OPINFOS = "aten_overlay_*"
LIST_KERNELS = "from aten_overlay.build import scope; print(*scope.own_lane_kernels())"


def opinfos(series: Series, state: State) -> list[str]:
    """The OpInfos that the applied patches name, or all of torch.linalg's if they name none."""
    applied = [patch for patch in series.patches if patch.name in state.patches]
    return sorted({name for patch in applied for name in patch.opinfos}) or ["linalg_*"]


def own_lane_kernels() -> list[str]:
    """Those of ATen's ops and their gradients, which upstream's suites can reach.

    A function that ATen lacks is an op in torch.ops.batched_linalg, and has tests of its own.
    """
    ours = import_torch().ops.batched_linalg
    names = [key.removesuffix(".lanes") for key in route_counts() if key.endswith(".lanes")]
    return [name for name in names if name.endswith("_backward") or not hasattr(ours, name)]


def lane_kernels(place: Host) -> list[str]:
    """The lane kernels that the installed wheel has."""
    # In the top of the tree, Python would import the folder torch/ instead of the wheel.
    command = place.with_wheel(["python3", "-B", "-c", LIST_KERNELS])
    return run(*command, cwd=place.tree / "test").split()
