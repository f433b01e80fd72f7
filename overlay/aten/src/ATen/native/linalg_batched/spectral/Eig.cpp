#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/spectral/Eig.h>

#include <ATen/Context.h>
#include <ATen/native/linalg_batched/kernels/Eig.h>
#include <ATen/native/linalg_batched/lapack/LargeEig.h>
#include <ATen/native/linalg_batched/routing/GpuSwitch.h>
#include <ATen/native/linalg_batched/routing/Rescue.h>
#include <c10/core/DeviceGuard.h>

#include <atomic>

namespace at::native {

DEFINE_DISPATCH(lanes_eig_stub);

namespace batched {
namespace {

void describe_eig(Op& op) {
  op.passes = 20;
  op.lane_cost = {1.1, 1.5};
  op.gpu = {16, 2, 256};
}

const Op& kEig = declare("eig", describe_eig);
const Op& kEigvals = declare("eigvals", describe_eig);

// V has no columns for the values alone. L and V are dense.
struct Eigensystems {
  MatrixBatch A, L, V;
};

// Each of the next two returns false if a matrix fails, so that the op's own
// kernel says why.
bool eig_by_lapack(
    [[maybe_unused]] const Eigensystems& call,
    [[maybe_unused]] int64_t begin,
    [[maybe_unused]] int64_t end) {
  bool solved = AT_BUILD_WITH_LAPACK();
#if AT_BUILD_WITH_LAPACK()
  with_scalar_lanes(call.A.dtype, [&](auto entry) {
    using C = Complex<real_t<decltype(entry)>>;
    const int64_t n = call.A.rows;
    LargeEig<decltype(entry)> solver(n, /*has_vectors=*/call.V.cols > 0);
    for (int64_t i = begin; i < end && solved; ++i) {
      solved = solver.run(
          call.A,
          i,
          call.L.matrix<C>(i),
          {call.V.matrix<C>(i), n, call.V.cols, n});
    }
  });
#endif
  return solved;
}

bool eig_in_lanes(
    const Problem& problem,
    const Eigensystems& call,
    const Tensor& info) {
  lanes_eig_stub(
      kCPU,
      call.L,
      call.A,
      call.V.cols > 0 ? &call.V : nullptr,
      output(info, 0, info.sizes()),
      sweep_limit());
  bool solved = true;
  rescue(
      problem,
      info,
      [&](int64_t index, int) { return is_finite_matrix(call.A, index); },
      [&](const BatchElement& one) {
        solved = solved && eig_by_lapack(call, one.index, one.index + 1);
      });
  return solved && all_succeeded(info);
}

// Like the op's own kernel, this waits for the device to learn of failures. On
// a GPU, the op gives its vectors in row-major order.
bool eig_on_gpu(const Tensor& A, const Tensor& values, const Tensor& vectors) {
  const c10::DeviceGuard current(A.device());
  const IntArrayRef shape = batch_shape(A);
  const Tensor L = empty_beside(A, batch_shape(A, 1), values.scalar_type()),
               V = vectors.defined()
      ? empty_beside(A, A.sizes(), values.scalar_type())
      : Tensor(),
               info = number_for_each_matrix(A, kInt);
  const auto columns =
      V.defined() ? std::optional(output(V, 2, shape)) : std::nullopt;
  lanes_eig_stub(
      kCUDA,
      output(L, 1, shape),
      input(A, 2, shape),
      columns ? &*columns : nullptr,
      output(info, 0, shape),
      sweep_limit());
  if (has_nonzero(info)) {
    return false;
  }
  deliver(values, L);
  if (V.defined()) {
    deliver(vectors, V);
  }
  return true;
}

// The GPU's libraries take a millisecond for each small matrix, and wait for
// the device anyway.
bool is_faster_on_host(const Tensor& A) {
  return A.size(-1) <= kMaxLaneSize && routes_are_on_for(A) &&
      globalContext().linalgPreferredBackend() == LinalgBackend::Default;
}

bool eig_on_host(const Tensor& A, const Tensor& values, const Tensor& vectors) {
  const Tensor copy = A.cpu(),
               L = empty_beside(copy, {0}, values.scalar_type()),
               V = vectors.defined() ? L.clone() : Tensor();
  if (!try_eig(copy, L, V)) {
    return false;
  }
  deliver(values, L.to(A.device()));
  if (V.defined()) {
    deliver(vectors, V.contiguous().to(A.device()));
  }
  return true;
}

} // namespace

bool try_eig(const Tensor& A, const Tensor& values, const Tensor& vectors) {
  if (!is_system(A, A, /*left=*/true) || !has_kernels(A.scalar_type())) {
    return false;
  }
  const bool has_vectors = vectors.defined();
  const Tensor& last = has_vectors ? vectors : values;
  const ScalarType dtype = toComplexType(A.scalar_type());
  Problem problem =
      problem_of(has_vectors ? kEig : kEigvals, {A}, {values, last});
  if (values.scalar_type() != dtype || last.scalar_type() != dtype) {
    problem.obstacle = "an output has another dtype";
  } else if (problem.on_gpu) {
    if (choose_lanes(problem) && eig_on_gpu(A, values, vectors)) {
      return true;
    }
    if (A.numel() > 0 && values.device() == A.device() &&
        last.device() == A.device() && is_faster_on_host(A)) {
      return eig_on_host(A, values, vectors);
    }
    problem.obstacle = "neither the GPU kernel nor the CPU takes this call";
  }
  const Route route = choose_route(problem);
  if (problem.obstacle || policy() == Policy::Stock) {
    return false;
  }
  const Tensor L = empty_beside(A, batch_shape(A, 1), dtype);
  const Tensor V = has_vectors
      ? empty_beside(A, A.sizes(), dtype).transpose_(-2, -1)
      : Tensor();
  const IntArrayRef shape = batch_shape(A);
  const MatrixBatch column = output(L, 1, shape);
  const Eigensystems call{
      input(A, 2, shape),
      column,
      has_vectors ? output(V, 2, shape) : column.first_columns(0)};
  std::atomic<bool> solved{true};
  if (route == Route::Lanes) {
    solved = eig_in_lanes(problem, call, number_for_each_matrix(A, kInt));
  } else if (route == Route::Stock) {
    solved = eig_by_lapack(call, 0, problem.batch);
  } else {
    for_each_range(
        problem.batch, flops(problem), [&](int64_t begin, int64_t end) {
          if (!eig_by_lapack(call, begin, end)) {
            solved = false;
          }
        });
  }
  if (!solved) {
    return false;
  }
  deliver(values, L);
  if (has_vectors) {
    deliver(vectors, V);
  }
  return true;
}

} // namespace batched
} // namespace at::native
