"""Works out which OpInfos and which lane kernels the tests of a wheel have to cover."""

from ..commands import run
from ..series.model import Series
from ..series.state import State
from .places import Host

# The names in function_opinfos.py. No patch has these functions, so no trailer names them.
FUNCTION_OPINFOS = "aten_overlay_*"
LIST_COUNTERS = "import aten_overlay; print(*aten_overlay.route_counts())"
# In the first release this header named every op, so the counters of a wheel that was built from
# it also list kernels that the wheel lacks. The table says which kernels each patch of that release
# brought. It serves only such trees, so a new op needs no entry.
FIXED_OP_LIST = "aten/src/ATen/native/BatchedRouting.h"
FIRST_RELEASE_KERNELS = {
    "batched-lu": "lu_factor lu lu_solve solve inv det slogdet",
    "batched-cholesky": "cholesky cholesky_solve cholesky_inverse",
    "batched-triangular": "solve_triangular",
    "batched-qr": "qr geqrf householder_product ormqr",
    "batched-eigh": "eigh eigvalsh",
    "batched-svd": "svd svdvals",
    "batched-bmm": "bmm",
    "batched-lstsq": "lstsq",
}


def opinfos(series: Series, state: State) -> list[str]:
    """The OpInfos that the applied patches name, or all of torch.linalg's if they name none."""
    if series.is_source_of(state.patches, state.digest):
        applied = [patch for patch in series.patches if patch.name in state.patches]
    else:  # The tree has an earlier series, whose patches may have been split since.
        applied = [patch for patch in series.patches if any(map(patch.answers_to, state.patches))]
    return sorted({name for patch in applied for name in patch.opinfos}) or ["linalg_*"]


def lane_kernels(place: Host, state: State) -> list[str]:
    """The lane kernels that the installed wheel has."""
    if (header := state.files.get(FIXED_OP_LIST)) and b"kOpNames[]" in (header.applied or b""):
        by_patch = (FIRST_RELEASE_KERNELS.get(patch, "") for patch in state.patches)
        return " ".join(by_patch).split()
    # In the top of the tree, Python would import the folder torch/ instead of the wheel.
    keys = run(*place.with_wheel(["python3", "-B", "-c", LIST_COUNTERS]), cwd=place.tree / "test")
    return [key.removesuffix(".lanes") for key in keys.split() if key.endswith(".lanes")]
