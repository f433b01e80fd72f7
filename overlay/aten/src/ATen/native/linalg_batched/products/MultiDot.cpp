#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/products/MultiDot.h>

#include <ATen/core/grad_mode.h>
#include <ATen/native/Resize.h>
#include <ATen/native/linalg_batched/Operands.h>

#include <limits>
#include <vector>

namespace at::native::batched {
namespace {

// The cheapest way to multiply a run of neighbouring matrices.
struct Chain {
  DimVector batch;
  double cost = 0;
  size_t last_on_left = 0;
};
using Chains = std::vector<std::vector<Chain>>;

// Vectors at the ends become matrices.
std::vector<Tensor> checked_matrices(TensorList tensors) {
  std::vector<Tensor> matrices;
  for (const auto i : c10::irange(tensors.size())) {
    const Tensor& tensor = tensors[i];
    const int least = i == 0 || i + 1 == tensors.size() ? 1 : 2;
    TORCH_CHECK(
        tensor.dim() >= least,
        "multi_dot(): tensor ",
        i,
        " must be at least ",
        least,
        "D but got ",
        tensor.dim(),
        "D");
    TORCH_CHECK(
        tensor.dtype() == tensors[0].dtype() &&
            tensor.device() == tensors[0].device(),
        "multi_dot(): all tensors must have one dtype and device, but tensor 0 "
        "is ",
        tensors[0].dtype(),
        " on ",
        tensors[0].device(),
        " and tensor ",
        i,
        " is ",
        tensor.dtype(),
        " on ",
        tensor.device());
    matrices.push_back(
        tensor.dim() > 1 ? tensor : tensor.unsqueeze(i == 0 ? 0 : -1));
    TORCH_CHECK(
        i == 0 || matrices[i - 1].size(-1) == matrices[i].size(-2),
        "multi_dot(): tensors ",
        i - 1,
        " and ",
        i,
        " with shapes ",
        tensors[i - 1].sizes(),
        " and ",
        tensor.sizes(),
        " cannot be multiplied");
  }
  return matrices;
}

// A product costs its three sides times the size of its broadcast batch.
Chains cheapest_chains(TensorList matrices) {
  const size_t n = matrices.size();
  Chains chains(n, std::vector<Chain>(n));
  for (const auto j : c10::irange(n)) {
    chains[j][j].batch = DimVector(batch_shape(matrices[j]));
    for (size_t i = j; i-- > 0;) {
      const auto batch =
          common_batch(chains[i][i].batch, chains[i + 1][j].batch);
      TORCH_CHECK(
          batch,
          "multi_dot(): the batch dimensions of tensors ",
          i,
          " and ",
          j,
          " with shapes ",
          matrices[i].sizes(),
          " and ",
          matrices[j].sizes(),
          " do not broadcast");
      Chain& chain =
          chains[i][j] = {*batch, std::numeric_limits<double>::infinity()};
      const double entries = 1.0 * c10::multiply_integers(*batch) *
          matrices[i].size(-2) * matrices[j].size(-1);
      for (const auto k : c10::irange(i, j)) {
        const double cost = chains[i][k].cost + chains[k + 1][j].cost +
            entries * matrices[k].size(-1);
        if (cost < chain.cost) {
          chain.cost = cost;
          chain.last_on_left = k;
        }
      }
    }
  }
  return chains;
}

Tensor product(TensorList matrices, const Chains& chains, size_t i, size_t j) {
  if (i == j) {
    return matrices[i];
  }
  const size_t k = chains[i][j].last_on_left;
  return product(matrices, chains, i, k)
      .matmul(product(matrices, chains, k + 1, j));
}

} // namespace

Tensor multi_dot(TensorList tensors) {
  const std::vector<Tensor> matrices = checked_matrices(tensors);
  Tensor result =
      product(matrices, cheapest_chains(matrices), 0, matrices.size() - 1);
  if (tensors.front().dim() == 1) {
    result = result.squeeze(-2);
  }
  return tensors.back().dim() == 1 ? result.squeeze(-1) : result;
}

Tensor& multi_dot_out(TensorList tensors, Tensor& out) {
  TORCH_CHECK(
      out.dtype() == tensors[0].dtype(),
      "multi_dot(): expected out tensor to have dtype ",
      tensors[0].dtype(),
      " but got ",
      out.dtype());
  TORCH_CHECK(
      out.device() == tensors[0].device(),
      "multi_dot(): expected out tensor to be on device ",
      tensors[0].device(),
      " but got ",
      out.device());
  const Tensor result = multi_dot(tensors);
  TORCH_CHECK(
      !result.requires_grad() &&
          !(GradMode::is_enabled() && out.requires_grad()),
      "multi_dot(): out= does not support automatic differentiation, but an "
      "argument requires grad");
  at::native::resize_output(out, result.sizes());
  return out.copy_(result);
}

} // namespace at::native::batched
