"""Works out which OpInfos and which lane kernels the tests of a wheel have to cover."""

from ..commands import run
from ..series.model import Series
from ..series.state import State
from .places import Host

# The names in function_opinfos.py. No patch has these functions, so no trailer names them.
FUNCTION_OPINFOS = "aten_overlay_*"
LIST_COUNTERS = "import aten_overlay; print(*aten_overlay.route_counts())"


def opinfos(series: Series, state: State) -> list[str]:
    """The OpInfos that the applied patches name, or all of torch.linalg's if they name none."""
    applied = [patch for patch in series.patches if patch.name in state.patches]
    return sorted({name for patch in applied for name in patch.opinfos}) or ["linalg_*"]


def lane_kernels(place: Host) -> list[str]:
    """The lane kernels that the installed wheel has."""
    # In the top of the tree, Python would import the folder torch/ instead of the wheel.
    keys = run(*place.with_wheel(["python3", "-B", "-c", LIST_COUNTERS]), cwd=place.tree / "test")
    return [key.removesuffix(".lanes") for key in keys.split() if key.endswith(".lanes")]
