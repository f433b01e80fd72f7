#pragma once

#include <ATen/core/Tensor.h>

#ifndef AT_PER_OPERATOR_HEADERS
#include <ATen/Functions.h>
#else
#include <ATen/ops/linalg_ldl_solve.h>
#endif

#include <algorithm>
#include <optional>
#include <tuple>

namespace at::functorch {

// The mapped dimension goes in front of the longer batch. Factors that are not
// mapped stay as they are, so that all the systems share them.
inline std::tuple<Tensor, std::optional<int64_t>> ldl_solve_batch_rule(
    const Tensor& LD,
    std::optional<int64_t> LD_dim,
    const Tensor& pivots,
    std::optional<int64_t> pivots_dim,
    const Tensor& B,
    std::optional<int64_t> B_dim,
    bool hermitian) {
  const int64_t LD_rank = LD.dim() - LD_dim.has_value(),
                B_rank = B.dim() - B_dim.has_value(),
                rank = std::max(LD_rank, B_rank);
  TORCH_CHECK(
      LD_rank >= 2 && B_rank >= 2,
      "torch.linalg.ldl_solve: Expected LD and B to have at least 2 "
      "dimensions, "
      "but they have ",
      LD_rank,
      " and ",
      B_rank);
  const auto padded = [](Tensor x, int64_t count) {
    for (; count > 0; --count) {
      x = x.unsqueeze(1);
    }
    return x;
  };
  // The factors and their pivots need the same batch.
  const auto factor = [&](const Tensor& x, std::optional<int64_t> dim) {
    if (dim) {
      return padded(x.movedim(*dim, 0), rank - LD_rank);
    }
    if (!LD_dim && !pivots_dim) {
      return x;
    }
    c10::SymDimVector sizes{
        LD_dim ? LD.sym_size(*LD_dim) : pivots.sym_size(*pivots_dim)};
    sizes.append(x.sym_sizes().begin(), x.sym_sizes().end());
    return padded(x.expand_symint(sizes), rank - LD_rank);
  };
  return {
      at::linalg_ldl_solve(
          factor(LD, LD_dim),
          factor(pivots, pivots_dim),
          B_dim ? padded(B.movedim(*B_dim, 0), rank - B_rank) : B,
          hermitian),
      0};
}

} // namespace at::functorch
