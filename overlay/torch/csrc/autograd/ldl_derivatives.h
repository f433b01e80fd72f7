#pragma once

#include <ATen/ATen.h>

#include <tuple>

// Note [Derivatives of ldl_solve]
// LAPACK's factors stand for A = M D M', where ' is the transpose, or the
// adjoint if A is Hermitian. D has blocks of one or two rows. M is a unit lower
// triangle, in which each column has had its rows exchanged by the steps up to
// its own. The pivots are constants, so M and D are linear in the entries of
// LD. The diagonal of a Hermitian D counts as real.
//
// No op here reads a pivot on the host, so these formulas can be traced.

namespace torch::autograd::ldl_derivatives {

using at::Tensor;

class Layout {
 public:
  Layout(const Tensor& pivots, bool hermitian) : hermitian_(hermitian) {
    const int64_t n = pivots.sym_size(-1).guard_int(__FILE__, __LINE__);
    const Tensor steps = pivots.to(at::kLong).unsqueeze(-2),
                 column = at::arange(n, steps.options()),
                 row = column.unsqueeze(-1);
    // A block of two has a negative pivot twice, and exchanges its second row.
    const Tensor in_pair = steps.lt(0),
                 starts = in_pair.cumsum(-1).remainder(2).eq(1),
                 exchanges = starts.eq(in_pair), upper = column.add(starts),
                 lower = at::where(exchanges, steps.abs().sub(1), upper);
    in_block_ = starts.logical_and(row.eq(upper));
    rows_ =
        at::where(row.eq(upper), lower, at::where(row.eq(lower), upper, row));
    // Each column has its own exchange so far. Each pass doubles the number of
    // earlier ones that it includes.
    for (int64_t reach = 1; reach < n; reach *= 2) {
      const Tensor earlier = rows_.narrow(-1, 0, n - reach),
                   later = rows_.narrow(-1, reach, n - reach);
      rows_ =
          at::cat({rows_.narrow(-1, 0, reach), earlier.gather(-2, later)}, -1);
    }
    places_ = std::get<1>(rows_.sort(-2));
  }

  Tensor mirror(const Tensor& X) const {
    return hermitian_ ? X.mT().conj_physical() : X.mT();
  }

  // M, or its tangent, which has no ones.
  Tensor triangle(const Tensor& LD, bool with_ones) const {
    const Tensor below = at::where(in_block_, 0, LD.tril(-1));
    return (with_ones ? below.add(identity_for(LD)) : below)
        .gather(-2, places_);
  }

  Tensor blocks(const Tensor& LD) const {
    const Tensor half = at::where(in_block_, LD, diagonal_of(LD).mul(0.5));
    return half.add(mirror(half));
  }

  // The gradient of LD, from that of M and from gD + gD'.
  Tensor pack(const Tensor& gM, const Tensor& sum) const {
    const Tensor below = gM.gather(-2, rows_).tril(-1);
    return at::where(in_block_, sum, below.add(diagonal_of(sum).mul(0.5)));
  }

 private:
  static Tensor diagonal_of(const Tensor& X) {
    return X.tril().triu();
  }
  static Tensor identity_for(const Tensor& X) {
    return at::ones_symint({X.sym_size(-1)}, X.options()).diag_embed();
  }

  bool hermitian_;
  // Where LD has an entry of D below its diagonal.
  Tensor in_block_;
  // Entry (i, j) of LD lies in row rows_(i, j) of M. places_ is the inverse.
  Tensor rows_, places_;
};

// gB X^H, summed to the shape of LD. The systems that share one matrix are
// joined first, which spares a square for each of them.
inline Tensor outer_sum(const Tensor& gB, const Tensor& X, const Tensor& LD) {
  const auto rows = [&](const Tensor& columns) {
    if (LD.dim() > 2 || X.dim() == 2) {
      return columns.mT();
    }
    c10::SymInt count = X.sym_size(-1);
    for (int64_t d = 0; d + 2 < X.dim(); ++d) {
      count *= X.sym_size(d);
    }
    return columns.mT().reshape_symint({count, X.sym_size(-2)});
  };
  return rows(gB)
      .mT()
      .matmul(rows(X).conj_physical())
      .sum_to_size_symint(LD.sym_sizes());
}

inline std::tuple<Tensor, Tensor> backward(
    const Tensor& gX,
    const Tensor& X,
    const Tensor& LD,
    const Tensor& pivots,
    bool hermitian,
    bool wants_LD) {
  if (!gX.defined()) {
    return {};
  }
  const at::NoTF32Guard full_precision;
  // The adjoint of a symmetric matrix is its conjugate.
  const auto flip = [&](const Tensor& Y) {
    return hermitian ? Y : Y.conj_physical();
  };
  const Tensor gB = flip(at::linalg_ldl_solve(LD, pivots, flip(gX), hermitian));
  if (!wants_LD) {
    return {Tensor(), gB};
  }
  const Layout layout(pivots, hermitian);
  const Tensor M = layout.triangle(LD, /*with_ones=*/true),
               gA = outer_sum(gB, X, LD).neg(),
               W = gA.add(layout.mirror(gA)).matmul(flip(M));
  return {
      layout.pack(
          W.matmul(flip(layout.blocks(LD))), M.mT().conj_physical().matmul(W)),
      gB};
}

inline Tensor tangent(
    const Tensor& dLD,
    const Tensor& dB,
    const Tensor& X,
    const Tensor& LD,
    const Tensor& pivots,
    bool hermitian) {
  if (dLD._is_zerotensor()) {
    return at::linalg_ldl_solve(LD, pivots, dB, hermitian);
  }
  const at::NoTF32Guard full_precision;
  const Layout layout(pivots, hermitian);
  const Tensor M = layout.triangle(LD, /*with_ones=*/true),
               dM = layout.triangle(dLD, /*with_ones=*/false),
               half = dM.matmul(layout.blocks(LD))
                          .add(M.matmul(layout.blocks(dLD)).mul(0.5))
                          .matmul(layout.mirror(M)),
               dA = half.add(layout.mirror(half));
  return at::linalg_ldl_solve(LD, pivots, dB.sub(dA.matmul(X)), hermitian);
}

} // namespace torch::autograd::ldl_derivatives
