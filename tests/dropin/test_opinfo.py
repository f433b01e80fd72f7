"""The OpInfo database of the installed torch, through the drop-in with lanes forced."""

import re

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close
from torch.testing._internal.common_methods_invocations import op_db

import aten_overlay
from aten_overlay.build.scope import own_lane_kernels
from aten_overlay.series.model import load_series
from batched_linalg_utils import DTYPES, taking
from scenario import REPOSITORY

# The OpInfos that the patches name, as far as the installed torch has them.
NAMED = {name for patch in load_series(REPOSITORY).patches for name in patch.opinfos}
OPS = {
    op.name: op for op in op_db if not op.variant_test_name and op.formatted_name.lower() in NAMED
}
# An op must reach the lane kernel of its own name, if there is one. These reach another op's.
BORROWED_KERNELS = {
    "linalg.tensorinv": "inv",
    "linalg.tensorsolve": "solve",
    "logdet": "slogdet",
    "lu": "lu_factor",
    "triangular_solve": "solve_triangular",
    "baddbmm": "bmm",
}
# Results that are unique only up to a phase. overlay/test checks their residuals.
PHASED = {"linalg.eig": (1,), "linalg.eigh": (1,), "linalg.svd": (0, 2)}
# These return V, where linalg.svd returns its adjoint.
SVD_WRAPPERS = ("svd", "svd_lowrank", "pca_lowrank")
LU_OPS = ("lu", "linalg.lu", "linalg.lu_factor", "linalg.lu_factor_ex")


def call(op, sample, **keywords):
    return op(sample.input, *sample.args, **sample.kwargs, **keywords)


def tensors(result):
    return (result,) if isinstance(result, torch.Tensor) else tuple(result)


def invariants(name, results):
    # cuBLAS compares complex pivots by another size than LAPACK does.
    if name in LU_OPS and results[0].is_cuda and results[0].is_complex():
        P, L, U = results if name == "linalg.lu" else torch.lu_unpack(*results[:2])
        return (P @ L @ U if P.numel() else L @ U, *(() if name == "linalg.lu" else results[2:]))
    if name == "matrix_exp" and results[0].numel():  # Its errors scale with its largest entry.
        return (
            results[0] / results[0].abs().amax((-2, -1), keepdim=True),
            results[0].abs().amax((-2, -1)),
        )
    if name in ("linalg.eig", "linalg.eigvals"):  # The order of the values is not determined.
        order = (results[0].real + 0.37 * results[0].imag).argsort()
        results = [
            results[0].gather(-1, order),
            *(V.take_along_dim(order[..., None, :], -1) for V in results[1:]),
        ]
    if name in SVD_WRAPPERS:
        return invariants("linalg.svd", (*results[:2], results[2].mH))
    if name == "linalg.svd" and results[1].numel():
        k = results[1].size(-1)
        results = (results[0][..., :k], results[1], results[2][..., :k, :])
    return tuple(x.abs() if i in PHASED.get(name, ()) else x for i, x in enumerate(results))


def kernels(name):
    """The lane kernel that an OpInfo must reach, in a list that is empty if it has none."""
    kernel = BORROWED_KERNELS.get(name, name.removeprefix("linalg.").removesuffix("_ex"))
    return [kernel] if f"{kernel}.lanes" in aten_overlay.route_counts() else []


def backward_kernels(name):
    kernel = name.removeprefix("linalg.").removesuffix("_ex") + "_backward"
    return [kernel] if f"{kernel}.lanes" in aten_overlay.route_counts() else []


def lanes(device, dtype, *names):
    """Forces lanes, and fails unless each of these kernels runs, if the device has it."""
    lacking = ["lstsq", "lstsq_backward"]
    lacking += ["eigh_backward", "svd_backward"] if dtype.is_complex else []
    return taking("lanes", *(name for name in names if device == "cpu" or name not in lacking))


def op_with_lanes(name):
    if not kernels(name) + backward_kernels(name):
        pytest.skip("The op has no lane kernel.")
    return OPS[name]


@pytest.fixture(params=["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"])
def device(request):
    return request.param


@pytest.fixture(autouse=True)
def seeded_and_enabled():
    torch.manual_seed(0)
    with aten_overlay.enabled():
        yield


def test_the_patches_name_an_opinfo_for_each_lane_kernel():
    reached = {f"{kernel}.lanes" for name in OPS for kernel in kernels(name)}
    # test_gradients reaches the kernel of each gradient.
    reached |= {f"{kernel}.lanes" for name in OPS for kernel in backward_kernels(name)}
    assert reached == {f"{kernel}.lanes" for kernel in own_lane_kernels()}


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("name", OPS)
def test_samples(name, dtype, device):
    op = OPS[name]
    if not op.supports_dtype(dtype, device):
        pytest.skip("The op does not take this dtype.")
    samples = list(op.sample_inputs(device, dtype))
    samples += [sample.noncontiguous() for sample in samples]
    with aten_overlay.enabled(False):
        expected = [tensors(call(op, sample)) for sample in samples]
    # As upstream allows between two layouts of one input.
    tolerance = {"atol": 1e-4, "rtol": 1e-4} if torch.finfo(dtype).bits == 32 else {}
    with lanes(device, dtype, *kernels(name)):
        for sample, stock in zip(samples, expected, strict=True):
            results = tensors(call(op, sample))
            assert [x.stride() for x in results] == [x.stride() for x in stock]
            assert_close(invariants(name, results), invariants(name, stock), **tolerance)
            if op.supports_out and name != "lu":
                outs = tuple(x.new_empty(0) for x in stock)
                call(op, sample, out=outs if len(outs) > 1 else outs[0])
                assert_close(invariants(name, outs), invariants(name, stock), **tolerance)


def test_error_inputs(device):
    ops = [op for op in OPS.values() if op.error_inputs_func]
    errors = [(op, error) for op in ops for error in op.error_inputs(device)]
    assert errors
    for op, error in errors:
        with taking("lanes"), pytest.raises(error.error_type, match=error.error_regex):
            call(op, error.sample_input)


@pytest.mark.parametrize("name", OPS)
def test_spoiled_samples_give_stocks_errors(name, device):
    """Few of these ops have error inputs of their own."""
    op = op_with_lanes(name)
    sample = max(op.sample_inputs(device, torch.float32), key=lambda sample: sample.input.numel())
    x, errors = sample.input, 0
    for spoiled in (x.flatten(), x.long(), x.bool(), x[..., 1:], x[..., 1:, :], x.double(), 0 * x):
        sample.input = spoiled
        try:
            with aten_overlay.enabled(False):
                call(op, sample)
        except (RuntimeError, IndexError) as stock:
            errors += 1
            # cuSOLVER's LDL names another zero pivot than LAPACK's, in an internal assertion.
            message = str(stock).partition("error code:")[0] if device == "cuda" else str(stock)
            with taking("lanes"), pytest.raises(type(stock), match=re.escape(message)):
                call(op, sample)
    assert errors


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128], ids=str)
@pytest.mark.parametrize(
    "name", [name for name in OPS if OPS[name].supports_autograd or name == "linalg.lstsq"]
)
def test_gradients(name, dtype, device):
    op = next(
        (op for op in op_db if (op.name, op.variant_test_name) == (name, "grad_oriented")),
        op_with_lanes(name),
    )
    # A derivative of the values needs the vectors.
    name = {
        "linalg.eigvalsh": "linalg.eigh",
        "linalg.svdvals": "linalg.svd",
        "linalg.eigvals": "linalg.eig",
    }.get(name, name)
    with lanes(device, dtype, *kernels(name), *backward_kernels(name)):
        for sample in op.sample_inputs(device, dtype, requires_grad=True):
            arguments = (sample.input, *sample.args)

            def function(*arguments, sample=sample):
                result = op.gradcheck_wrapper(op.get_op(), *arguments, **sample.kwargs)
                result = sample.output_process_fn_grad(result)
                return tuple(x for x in tensors(result) if x.dtype != torch.int32)

            options = {"fast_mode": True, "check_batched_grad": op.check_batched_grad}
            assert gradcheck(
                function, arguments, check_forward_ad=op.supports_forward_ad, **options
            )
            options["check_batched_grad"] = op.check_batched_gradgrad
            options["check_fwd_over_rev"] = op.supports_fwgrad_bwgrad
            assert gradgradcheck(function, arguments, **options)
