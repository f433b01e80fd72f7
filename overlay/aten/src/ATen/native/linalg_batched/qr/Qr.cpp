#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/qr/Qr.h>

#include <ATen/Config.h>
#include <ATen/native/linalg_batched/kernels/Qr.h>
#include <ATen/native/linalg_batched/kernels/TiledQr.h>
#include <ATen/native/linalg_batched/lapack/Spread.h>
#include <ATen/native/linalg_batched/qr/TallQr.h>

#ifndef AT_PER_OPERATOR_HEADERS
#include <ATen/Functions.h>
#else
#include <ATen/ops/geqrf.h>
#include <ATen/ops/linalg_householder_product.h>
#include <ATen/ops/linalg_qr.h>
#include <ATen/ops/ormqr.h>
#endif

namespace at::native {

DEFINE_DISPATCH(lanes_qr_stub);
DEFINE_DISPATCH(lanes_geqrf_stub);
DEFINE_DISPATCH(lanes_householder_product_stub);
DEFINE_DISPATCH(lanes_ormqr_stub);
DEFINE_DISPATCH(tiled_qr_stub);

namespace batched {
namespace {

void describe_qr_op(Op& op, LaneCost cost) {
  op.goes_by_area = true;
  op.lane_cost = cost;
  op.gpu.side = 32;
}

const Op& kQr = declare("qr", [](Op& op) { describe_qr_op(op, {0.9, 1.3}); });

const Op& kGeqrf =
    declare("geqrf", [](Op& op) { describe_qr_op(op, {1.0, 1.4}); });

const Op& kHouseholderProduct = declare("householder_product", [](Op& op) {
  describe_qr_op(op, {1.1, 1.5});
});

const Op& kOrmqr = declare("ormqr", [](Op& op) {
  describe_qr_op(op, {0.4, 0.5});
  op.passes = 0;
  op.cost_with_many_sides = {1.4, 1.8};
});

// Whether H and tau are well formed, as reflectors from geqrf.
bool are_reflectors(const Tensor& H, const Tensor& tau) {
  return H.dim() >= 2 && tau.dim() == H.dim() - 1 && H.dtype() == tau.dtype() &&
      batch_shape(H) == batch_shape(tau, 1) &&
      tau.size(-1) <= std::min(H.size(-2), H.size(-1));
}

// See Note [Tall matrices]. The square at the left of a wide matrix decides its
// Q, and the rest of R is then a product.
void qr_of_long_matrices(const Tensor& A, const Tensor& Q, const Tensor& R) {
  const IntArrayRef shape = batch_shape(A);
  const int64_t m = A.size(-2), n = A.size(-1);
  if (m > n) {
    tall_qr_stub(
        kCPU,
        TallQr{
            input(A, 2, shape),
            output(R, 2, shape),
            Q.numel() > 0 ? std::optional(output(Q, 2, shape)) : std::nullopt});
    return;
  }
  const Tensor square = Q.numel() > 0
      ? Q
      : empty_beside(A, with_sides(shape, {m, m}), A.scalar_type());
  const MatrixBatch left = output(square, 2, shape);
  lanes_qr_stub(
      kCPU,
      input(A, 2, shape).first_columns(m),
      &left,
      output(R, 2, shape).first_columns(m));
  const Tensor conjugate = square.conj_physical();
  tall_product_stub(
      kCPU,
      input(A.narrow(-1, m, n - m), 2, shape).transposed(),
      input(conjugate, 2, shape),
      output(R.narrow(-1, m, n - m), 2, shape).transposed());
}

} // namespace

bool try_qr(
    const Tensor& A,
    std::string_view mode,
    const Tensor& Q,
    const Tensor& R) {
  const bool with_Q = Q.numel() > 0;
  Problem problem = problem_of(kQr, {A}, {Q, R});
  problem.tiling = reflector_tiling(problem);
  problem.cols = std::max(problem.cols, with_Q ? Q.size(-1) : 0);
  const Route route = choose_route(problem);
  if (route == Route::Stock) {
    return false;
  }
  const Tensor A_ = apart_from(A, {Q, R});
  const IntArrayRef shape = batch_shape(A);
  if (route == Route::Lapack) {
    return spread(problem, shape, [&](Share share) {
      Tensor Q_ = share(Q), R_ = share(R);
      at::linalg_qr_out(Q_, R_, share(A_), {mode.data(), mode.size()});
    });
  }
  if (route == Route::Tiled && is_tall_or_wide(A.size(-2), A.size(-1))) {
    qr_of_long_matrices(A_, Q, R);
    return true;
  }
  const MatrixBatch matrices = input(A_, 2, shape), R_out = output(R, 2, shape);
  const auto Q_out = with_Q ? std::optional(output(Q, 2, shape)) : std::nullopt;
  const MatrixBatch* const Q_or_null = Q_out ? &*Q_out : nullptr;
  if (route == Route::Tiled) {
    tiled_qr_stub(kCPU, matrices, Q_or_null, R_out);
  } else {
    lanes_qr_stub(A_.device().type(), matrices, Q_or_null, R_out);
  }
  return true;
}

bool try_geqrf(const Tensor& A, const Tensor& QR, const Tensor& tau) {
  if (A.dim() < 2) {
    return false;
  }
  const IntArrayRef shape = batch_shape(A);
  const DimVector tau_sizes =
      with_sides(shape, {std::min(A.size(-2), A.size(-1))});
  if (!can_hold(QR, A.sizes(), A.scalar_type()) ||
      !can_hold(tau, tau_sizes, A.scalar_type())) {
    return false;
  }
  Problem problem = problem_of(kGeqrf, {A}, {QR, tau});
  // At these sizes MKL's geqrf on its own threads is up to 20% faster than its
  // serial one on ours:
  //   aten-overlay bench --ops geqrf --sizes 100 150 200 256 --batches 2 9
  const int64_t side = tau_sizes.back();
  if (AT_MKL_ENABLED() && 128 <= side && side <= 224 &&
      policy() == Policy::Auto) {
    problem.without_lanes = Route::Stock;
  }
  const Route route = choose_route(problem);
  if (route == Route::Stock) {
    return false;
  }
  shape_output(QR, A.sizes());
  tau.resize_(tau_sizes);
  const Tensor A_ = apart_from(A, {QR, tau}, &QR);
  if (route == Route::Lapack) {
    return spread(problem, shape, [&](Share share) {
      Tensor QR_ = share(QR), tau_ = share(tau, 1);
      at::geqrf_out(QR_, tau_, share(A_));
    });
  }
  lanes_geqrf_stub(
      A_.device().type(),
      input(A_, 2, shape),
      output(QR, 2, shape),
      output(tau, 1, shape));
  return true;
}

bool try_householder_product(
    const Tensor& H,
    const Tensor& tau,
    const Tensor& Q) {
  if (!are_reflectors(H, tau) || H.size(-2) < H.size(-1) ||
      !can_hold(Q, H.sizes(), H.scalar_type())) {
    return false;
  }
  const Problem problem = problem_of(kHouseholderProduct, {H, tau}, {Q});
  const Route route = choose_route(problem);
  if (route == Route::Stock) {
    return false;
  }
  shape_output(Q, H.sizes());
  const Tensor H_ = apart_from(H, {Q}, &Q), tau_ = apart_from(tau, {Q});
  const IntArrayRef shape = batch_shape(H);
  if (route == Route::Lapack) {
    return spread(problem, shape, [&](Share share) {
      Tensor Q_ = share(Q);
      at::linalg_householder_product_out(Q_, share(H_), share(tau_, 1));
    });
  }
  lanes_householder_product_stub(
      H_.device().type(),
      input(H_, 2, shape),
      input(tau_, 1, shape),
      output(Q, 2, shape));
  return true;
}

bool try_ormqr(
    const Tensor& H,
    const Tensor& tau,
    const Tensor& C,
    bool left,
    bool transpose,
    const Tensor& X) {
  // Later releases refuse fewer reflectors than geqrf makes.
  if (!are_reflectors(H, tau) ||
      tau.size(-1) < std::min(H.size(-2), H.size(-1)) || C.dim() != H.dim() ||
      C.dtype() != H.dtype() || batch_shape(C) != batch_shape(H) ||
      C.size(left ? -2 : -1) != H.size(-2) ||
      !can_hold(X, C.sizes(), C.scalar_type())) {
    return false;
  }
  Problem problem = problem_of(kOrmqr, {H, tau, C}, {X});
  problem.right_hand_sides = C.size(left ? -1 : -2);
  const Route route = choose_route(problem);
  if (route == Route::Stock) {
    return false;
  }
  shape_output(X, C.sizes());
  const Tensor H_ = apart_from(H, {X}), tau_ = apart_from(tau, {X}),
               C_ = apart_from(C, {X}, &X);
  const IntArrayRef shape = batch_shape(H);
  if (route == Route::Lapack) {
    return spread(problem, shape, [&](Share share) {
      Tensor X_ = share(X);
      at::ormqr_out(X_, share(H_), share(tau_, 1), share(C_), left, transpose);
    });
  }
  // C Q is the transpose of Q^T C^T.
  lanes_ormqr_stub(
      H_.device().type(),
      input(H_, 2, shape),
      input(tau_, 1, shape),
      /*adjoint=*/transpose == left,
      /*conjugated=*/!left,
      input(C_, 2, shape).transposed(!left),
      output(X, 2, shape).transposed(!left));
  return true;
}

} // namespace batched
} // namespace at::native
