#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/spectral/SpectralGradients.h>

#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/native/linalg_batched/autograd/Backward.h>
#include <ATen/native/linalg_batched/kernels/SpectralGradients.h>
#include <ATen/native/linalg_batched/spectral/TiedQuotients.h>

#ifndef AT_PER_OPERATOR_HEADERS
#include <ATen/Functions.h>
#else
#include <ATen/ops/_is_any_true.h>
#include <ATen/ops/imag.h>
#include <ATen/ops/linalg_solve.h>
#include <ATen/ops/real.h>
#include <ATen/ops/view_as_real.h>
#endif

namespace at::native {

DEFINE_DISPATCH(lanes_eigh_backward_stub);
DEFINE_DISPATCH(lanes_svd_backward_stub);

namespace batched {
namespace {

Tensor diagonal_of(const Tensor& M) {
  return M.diagonal(0, -2, -1);
}

Tensor skew(const Tensor& M) {
  return M.sub(M.mH());
}

// W with these values on its diagonal, or with zeros if they are undefined.
// What a complex W has there is the rounding error of a phase.
Tensor with_diagonal(const Tensor& W, const Tensor& values) {
  // Writing into W saves a copy, but only plain constants allow it.
  if (values.defined() && !areAnyTensorSubclassLike({W, values}) &&
      !transformed::is_tracked(W) && !transformed::is_tracked(values)) {
    diagonal_of(W).copy_(values);
    return W;
  }
  if (values.defined()) {
    return W.diagonal_scatter(values.to(W.scalar_type()), 0, -2, -1);
  }
  return W.is_complex() ? W.diagonal_scatter(diagonal_of(W).mul(0), 0, -2, -1)
                        : W;
}

// Either may be undefined.
Tensor sum_of(const Tensor& a, const Tensor& b) {
  return !a.defined() ? b : b.defined() ? a.add(b) : a;
}

// The imaginary part of `products`, the diagonal of V^H gV, is the derivative
// of the loss by the phase of each vector.
bool shows_phase(const Tensor& products, Operands cotangents) {
  if (products.numel() == 0) {
    return false;
  }
  const NoGradGuard no_grad;
  Tensor largest;
  for (const Tensor& G : cotangents) {
    if (G.defined()) {
      // The moduli would take longer than a product does.
      const Tensor own =
          at::view_as_real(G.is_conj() ? G.conj() : G).abs().amax({-3, -2, -1});
      largest = largest.defined() ? largest.maximum(own) : own;
    }
  }
  const Tensor turn = at::imag(products).abs().amax(-1),
               bound = largest.mul(std::sqrt(2.0));
  return at::_is_any_true(depends_on_phase<double>(turn, bound, ulp_of(turn)))
      .item<bool>();
}

void refuse_phase(bool has_phase, const char* op, const char* vectors) {
  TORCH_CHECK(
      !has_phase,
      op,
      ": The ",
      vectors,
      " in the complex case are specified up to multiplication by e^{i phi}. "
      "The loss changes with that phase, so it is ill-defined.");
}

// A Jacobian of the vectors is made of cotangents that each show a phase, and a
// trace has no values to check.
bool may_check_phase(const Tensor& gV) {
  return gV.defined() && gV.is_complex() && !isTensorSubclassLike(gV);
}

// Calls run(info), and returns whether its kernel has marked a phase in `info`.
// That is given only if it `is_asked`.
template <typename Run>
bool kernel_shows_phase(bool is_asked, const Tensor& vectors, const Run& run) {
  if (!is_asked) {
    run(std::nullopt);
    return false;
  }
  const Tensor info = number_for_each_matrix(vectors, kInt);
  run(output(info, 0, info.sizes()));
  return has_nonzero(info);
}

struct EighBackward {
  static constexpr const char* kSchema =
      "eigh_backward(Tensor? gL, Tensor? gV, Tensor L, Tensor V, bool "
      "check_phase) -> Tensor";
  const Tensor &gL, &gV, &L, &V;
  bool check_phase;

  void refuse(bool has_phase) const {
    refuse_phase(has_phase, "linalg_eigh_backward", "eigenvectors");
  }
  // The steps of eigh_gradient.
  Tensor formula() const {
    const Tensor Vh = V.mH();
    if (!gV.defined()) {
      return V.mul(gL.unsqueeze(-2)).matmul(Vh);
    }
    Tensor W = Vh.matmul(gV);
    refuse(check_phase && shows_phase(diagonal_of(W), {gV}));
    Pairs pairs(L, /*are_singular=*/false, /*reads_values=*/gL.defined());
    pairs.add(V, gV);
    W = skew(W);
    W = pairs.divide(W.mul_(0.5));
    W = with_diagonal(W, gL);
    W = V.matmul(W);
    return W.matmul(Vh);
  }
  auto problem(const Op& op) const {
    return backward_problem(op, V, {gL, gV, L});
  }
  Tensor kernel() const {
    KernelOperands operands(V);
    Tensor gA;
    refuse(kernel_shows_phase(check_phase, V, [&](const auto& info) {
      lanes_eigh_backward_stub(
          operands.device(),
          operands.read(V),
          operands.read(L),
          operands.read_if_defined(gV),
          operands.read_if_defined(gL),
          operands.write(gA, sides_of(V)),
          info);
    }));
    return gA;
  }
  Tensor shapes() const {
    return V;
  }
};

// The transpose of a wide matrix is Vh^T diag(S) U^T.
struct SvdBackward {
  static constexpr const char* kSchema =
      "svd_backward(Tensor? gU, Tensor? gS, Tensor? gVh, Tensor U, Tensor S, "
      "Tensor Vh, bool check_phase) -> Tensor";
  const Tensor &gU, &gS, &gVh, &U, &S, &Vh;
  bool check_phase;

  bool is_wide() const {
    return U.sym_size(-2) < Vh.sym_size(-1);
  }
  void refuse(bool has_phase) const {
    refuse_phase(has_phase, "svd_backward", "singular vectors");
  }
  // The steps of svd_gradient.
  Tensor formula() const {
    if (!gU.defined() && !gVh.defined()) {
      return is_wide() ? U.mul(gS.unsqueeze(-2)).matmul(Vh)
                       : U.matmul(Vh.mul(gS.unsqueeze(-1)));
    }
    if (is_wide()) {
      const auto turned = [](const Tensor& M) {
        return M.defined() ? M.mT() : M;
      };
      return SvdBackward{
          turned(gVh), gS, turned(gU), Vh.mT(), S, U.mT(), check_phase}
          .formula()
          .mT();
    }
    Pairs pairs(S, /*are_singular=*/true, /*reads_values=*/gS.defined());
    Tensor left, right, outside;
    if (gU.defined()) {
      pairs.add(U, gU);
      left = U.mH().matmul(gU);
      if (U.sym_size(-2) > Vh.sym_size(-1)) {
        outside =
            pairs.divide_by_values(gU.sub(U.matmul(left)), S.unsqueeze(-2));
      }
      left = skew(left);
    }
    if (gVh.defined()) {
      pairs.add(Vh.mT(), gVh.mT());
      right = skew(Vh.matmul(gVh.mH()));
    }
    const bool has_both = left.defined() && right.defined();
    Tensor diagonal = gS;
    if (U.is_complex() && has_both) {
      diagonal =
          sum_of(gS, pairs.divide_by_values(diagonal_of(left), S.add(S)));
    }
    Tensor W = sum_of(left, right);
    refuse(check_phase && shows_phase(diagonal_of(W).div(2), {gU, gVh}));
    const Tensor odd =
        pairs.divide(has_both ? left.sub(right) : W, /*by_sums=*/true);
    left.reset();
    right.reset();
    W = pairs.divide(W).add(odd, gU.defined() ? 1 : -1).mul_(0.5);
    W = with_diagonal(W, diagonal);
    if (!outside.defined()) {
      W = W.matmul(Vh);
      return U.matmul(W);
    }
    outside = outside.add(U.matmul(W));
    return outside.matmul(Vh);
  }
  auto problem(const Op& op) const {
    return backward_problem(op, U, {gU, gS, gVh, S, Vh});
  }
  Tensor kernel() const {
    const bool wide = is_wide();
    KernelOperands operands(U);
    Tensor gA;
    refuse(kernel_shows_phase(check_phase, U, [&](const auto& info) {
      lanes_svd_backward_stub(
          operands.device(),
          operands.read(wide ? Vh : U).transposed(wide),
          operands.read(S),
          operands.read(wide ? U : Vh).transposed(wide),
          operands.read_if_defined(wide ? gVh : gU, wide),
          operands.read_if_defined(gS),
          operands.read_if_defined(wide ? gU : gVh, wide),
          operands.write(gA, {U.size(-2), Vh.size(-1)}).transposed(wide),
          info);
    }));
    return gA;
  }
  Tensor shapes() const {
    return is_wide() ? Vh : U;
  }
};

using In = const Tensor&;
const BackwardOp<EighBackward, Tensor(In, In, In, In, bool)> kEighBackward(
    [](Op& op) {
      describe_backward_op(op);
      op.gpu.side = 32;
      op.gpu.square_bytes = 11000;
    });
const BackwardOp<SvdBackward, Tensor(In, In, In, In, In, In, bool)>
    kSvdBackward([](Op& op) {
      describe_backward_op(op);
      op.gpu.side = 32;
      op.gpu.square_bytes = 6400;
    });

} // namespace

Tensor eigh_backward(
    const Tensor& gL,
    const Tensor& gV,
    const Tensor& L,
    const Tensor& V) {
  return gL.defined() || gV.defined()
      ? kEighBackward(
            gL, gV, L, V, may_check_phase(gV) && !isTensorSubclassLike(V))
      : Tensor();
}

Tensor svd_backward(
    const Tensor& gU,
    const Tensor& gS,
    const Tensor& gVh,
    const Tensor& U,
    const Tensor& S,
    const Tensor& Vh) {
  const Tensor& G = gU.defined() ? gU : gVh;
  if (!G.defined() && !gS.defined()) {
    return {};
  }
  using transformed::is_readable;
  // Unlike the eigenproblems, svd also checks under torch.func.
  const bool check_phase = G.defined() && G.is_complex() && is_readable(G) &&
      is_readable(U) && (!gVh.defined() || is_readable(gVh));
  return kSvdBackward(gU, gS, gVh, U, S, Vh, check_phase);
}

// V^H gA = W V^H, where W has gL on its diagonal. Elsewhere it has V^H gV over
// the conjugate gaps, less what would only change the vectors' lengths.
Tensor eig_backward(
    const Tensor& gL,
    const Tensor& gV,
    const Tensor& L,
    const Tensor& V) {
  if (!gL.defined() && !gV.defined()) {
    return {};
  }
  const NoTF32Guard full_precision;
  const Tensor Vh = V.mH();
  if (!gV.defined()) {
    return at::linalg_solve(Vh, Vh.mul(gL.unsqueeze(-1)));
  }
  Tensor W = Vh.matmul(gV);
  refuse_phase(
      may_check_phase(W) && shows_phase(diagonal_of(W), {gV}),
      "linalg_eig_backward",
      "eigenvectors");
  W = W.sub(Vh.matmul(V.mul(at::real(diagonal_of(W)).unsqueeze(-2))));
  const Tensor gaps = L.conj().unsqueeze(-2).sub(L.conj().unsqueeze(-1));
  diagonal_of(gaps).fill_(1);
  W = with_diagonal(gL.defined() ? W.div(gaps) : divide_or_drop(W, gaps), gL);
  W = W.matmul(Vh);
  return at::linalg_solve(Vh, W);
}

} // namespace batched
} // namespace at::native
