#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/hooks/Eig.h>

#include <ATen/native/linalg_batched/hooks/Rescue.h>
#include <ATen/native/linalg_batched/kernels/Eig.h>
#include <ATen/native/linalg_batched/lapack/ScalarLanes.h>
#include <ATen/native/linalg_batched/lapack/Spread.h>

#ifndef AT_PER_OPERATOR_HEADERS
#include <ATen/Functions.h>
#else
#include <ATen/ops/linalg_eig.h>
#include <ATen/ops/linalg_eigvals.h>
#endif

namespace at::native {

DEFINE_DISPATCH(lanes_eig_stub);

namespace batched {
namespace {

void describe_eig(Op& op) {
  op.passes = 20;
  op.lane_cost = {1.1, 1.5};
}

const Op& kEig = declare("eig", describe_eig);
const Op& kEigvals = declare("eigvals", describe_eig);

// Gives LAPACK's vectors of real matrices the signs of Note [Phases of eig].
template <typename T>
void choose_eig_signs(const MatrixBatch& values, const MatrixBatch& vectors) {
  using C = Complex<T>;
  for (const auto index : c10::irange(vectors.count)) {
    const Vectors<C> L = columns_of<C>(values, index),
                     V = columns_of<C>(vectors, index);
    for (const auto k : c10::irange(V.count)) {
      // Only a real entry can be the one that LAPACK found largest.
      T pivot = 0;
      for (const auto i : c10::irange(V.size)) {
        const C x = V(i, k);
        pivot = x.im == 0 && std::abs(x.re) > std::abs(pivot) ? x.re : pivot;
      }
      if (pivot < 0 && (V.size > 2 || L(k, 0).im != 0)) {
        V.multiply(k, C(T(-1)));
      }
    }
  }
}

bool has_signs_to_choose(const Tensor& A, const Tensor& vectors) {
  return vectors.defined() && !A.is_complex() && A.size(-1) <= kMaxLaneSize;
}

void call_eig(const Tensor& A, Tensor values, Tensor vectors) {
  const StockGuard stock;
  if (!vectors.defined()) {
    at::linalg_eigvals_out(values, A);
    return;
  }
  at::linalg_eig_out(values, vectors, A);
  if (has_signs_to_choose(A, vectors)) {
    const IntArrayRef shape = batch_shape(A);
    (A.scalar_type() == kFloat
         ? choose_eig_signs<float>
         : choose_eig_signs<double>)(input(values, 1, shape),
                                     output(vectors, 2, shape));
  }
}

// Returns false if a matrix fails, so that the op's own kernel says why.
bool eig_in_lanes(
    const Problem& problem,
    const Tensor& A,
    const Tensor& L,
    const Tensor& V) {
  const IntArrayRef shape = batch_shape(A);
  const Tensor info = number_for_each_matrix(A, kInt);
  const MatrixBatch matrices = input(A, 2, shape);
  const auto vectors =
      V.defined() ? std::optional(output(V, 2, shape)) : std::nullopt;
  lanes_eig_stub(
      kCPU,
      output(L, 1, shape),
      matrices,
      vectors ? &*vectors : nullptr,
      output(info, 0, shape),
      sweep_limit());
  try {
    rescue(
        problem,
        info,
        [&](int64_t index, int) { return is_finite_matrix(matrices, index); },
        [&](const BatchElement& pick) {
          call_eig(pick(A), pick(L), V.defined() ? pick(V) : V);
        });
  } catch (const c10::LinAlgError&) {
    return false;
  }
  return all_succeeded(info);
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
    problem.obstacle = "there is no GPU kernel";
  }
  const Route route = choose_route(problem);
  if (route == Route::Stock &&
      (problem.obstacle || policy() == Policy::Stock ||
       !has_signs_to_choose(A, vectors))) {
    return false;
  }
  const Tensor L = empty_beside(A, batch_shape(A, 1), dtype);
  const Tensor V = has_vectors
      ? empty_beside(A, A.sizes(), dtype).transpose_(-2, -1)
      : Tensor();
  if (route == Route::Stock) {
    call_eig(A, L, V);
  } else if (route == Route::Lanes) {
    if (!eig_in_lanes(problem, A, L, V)) {
      return false;
    }
  } else if (!spread(problem, batch_shape(A), [&](Share share) {
               call_eig(share(A), share(L, 1), has_vectors ? share(V) : V);
             })) {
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
