#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/products/Matmul.h>

#include <ATen/native/MayBeDifferentiated.h>
#include <ATen/native/linalg_batched/Recording.h>
#include <ATen/native/linalg_batched/products/Bmm.h>
#include <ATen/native/linalg_batched/routing/Problem.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>

#ifndef AT_PER_OPERATOR_HEADERS
#include <ATen/Functions.h>
#else
#include <ATen/ops/_unsafe_view.h>
#endif

namespace at::native::batched {
namespace {

const Op& kMatmul =
    declare("matmul", [](Op& op) { op.fallback = Fallback::OwnKernel; });

// The dimensions of a batch, by which of the operands vary along them.
struct Roles {
  DimVector both, left, right;
};

DimVector joined(std::initializer_list<IntArrayRef> lists) {
  DimVector result;
  for (const IntArrayRef list : lists) {
    result.append(list.begin(), list.end());
  }
  return result;
}

int64_t count_along(IntArrayRef dims, IntArrayRef sizes) {
  int64_t count = 1;
  for (const int64_t d : dims) {
    count *= sizes[d];
  }
  return count;
}

// A B^T, with the dimensions that only one operand has as more rows of it. The
// operands have as many dimensions as the result. This is made of
// differentiable ops, whose derivatives have the sizes of the operands.
Tensor folded_product(
    const Tensor& A,
    const Tensor& Bt,
    const Roles& roles,
    IntArrayRef sizes) {
  const auto rows = static_cast<int64_t>(sizes.size()) - 2, cols = rows + 1;
  const int64_t batch = count_along(roles.both, sizes), k = A.size(-1);
  const auto fold = [&](const Tensor& M, IntArrayRef own, IntArrayRef other) {
    return M.permute(joined({roles.both, own, other, {rows, cols}}))
        .reshape({batch, -1, k});
  };
  const Tensor left = fold(A, roles.left, roles.right),
               right = fold(Bt, roles.right, roles.left);
  // With vectors on the right, the transposed product needs no reordering.
  const bool turns = roles.left.empty() && sizes[cols] == 1;
  const Tensor product = turns ? right.bmm(left.mT()) : left.bmm(right.mT());
  const DimVector order = turns
      ? joined({roles.both, roles.right, {cols, rows}})
      : joined({roles.both, roles.left, {rows}, roles.right, {cols}});
  DimVector unfolded, back(order.size());
  for (const auto i : c10::irange(order.size())) {
    unfolded.push_back(sizes[order[i]]);
    back[order[i]] = static_cast<int64_t>(i);
  }
  return at::_unsafe_view(
      product.view(unfolded).permute(back).contiguous().view(-1), sizes);
}

std::optional<Tensor>
try_fold_matmul(const Tensor& A, const Tensor& B, IntArrayRef sizes) {
  const auto padded = [&](const Tensor& M) {
    return M.view(joined({DimVector(sizes.size() - M.dim(), 1), M.sizes()}));
  };
  const auto size_of = [&](const Tensor& M, int64_t d) {
    const int64_t own = d - static_cast<int64_t>(sizes.size()) + M.dim();
    return own < 0 ? 1 : M.size(own);
  };
  Roles roles;
  for (const auto d : c10::irange(static_cast<int64_t>(sizes.size()) - 2)) {
    const int64_t a = size_of(A, d), b = size_of(B, d);
    (a == b ? roles.both : b == 1 ? roles.left : roles.right).push_back(d);
  }
  const int64_t batch =
      c10::multiply_integers(sizes.slice(0, sizes.size() - 2));
  const int64_t m = A.size(-2), k = A.size(-1), n = B.size(-1);
  // One matrix is repeated by a stride of zero, unless it has a derivative.
  const auto is_copied = [&](const Tensor& M, int64_t entries) {
    return M.numel() < batch * entries &&
        (M.numel() > entries || may_be_differentiated(M));
  };
  const bool copies_A = is_copied(A, m * k), copies_B = is_copied(B, k * n);
  // These count the entries of one product. Folding may have to reorder the
  // result, and an operand that is not broadcast.
  const int64_t copied = (copies_A ? m * k : 0) + (copies_B ? k * n : 0);
  const bool is_in_order = roles.right.empty() && A.is_contiguous() &&
      (roles.both.empty() || roles.left.empty() ||
       roles.both.back() < roles.left.front());
  const int64_t reordered = is_in_order ? 0 : m * k + k * n - copied + m * n;
  // A product's bits may not depend on the size of its batch: see Note
  // [Products that ignore their neighbours]. So the batch counts only where
  // folding does nothing but give a kernel of ours more rows. The views of a
  // fold take longer than a copy of kFewestCopied entries.
  constexpr int64_t kFewestCopied = 16384, kLargeMatrix = 256;
  const bool keeps_bits = roles.right.empty() && B.is_contiguous() &&
      rounds_alike_with_more_rows(A, B, batch);
  const bool pays = 2 * copied >= reordered &&
      (keeps_bits ? batch * copied >= kFewestCopied : copied >= kLargeMatrix);
  if (!forces_tiles() && !pays) {
    return std::nullopt;
  }
  record_route(
      {&kMatmul, A.scalar_type(), batch, m, std::max(k, n)},
      Route::Folded,
      "an operand is broadcast");
  return folded_product(padded(A), padded(B).mT(), roles, sizes);
}

} // namespace

std::optional<Tensor> try_matmul(const Tensor& A, const Tensor& B) {
  // Traced graphs keep the ops that they have without this hook.
  if (A.dim() < 3 || B.dim() < 3 || !is_plain_cpu(A) || !is_plain_cpu(B) ||
      batch_shape(A) == batch_shape(B) || A.size(-1) != B.size(-2) ||
      A.dtype() != B.dtype() || A.numel() == 0 || B.numel() == 0 ||
      policy() == Policy::Stock || c10::impl::dispatch_mode_enabled()) {
    return std::nullopt;
  }
  const auto shape = common_batch(batch_shape(A), batch_shape(B));
  if (!shape) {
    return std::nullopt;
  }
  const DimVector sizes = with_sides(*shape, {A.size(-2), B.size(-1)});
  const bool is_recorded = may_be_differentiated(A) || may_be_differentiated(B);
  // See Note [Checkpointing].
  if (is_recorded && saves_through_hooks()) {
    return std::nullopt;
  }
  if (!is_recorded && takes_bmm(A, B, c10::multiply_integers(*shape))) {
    Tensor C = empty_beside(A, sizes, A.scalar_type());
    if (try_bmm(A, B, /*beta=*/0, /*alpha=*/1, C)) {
      return C;
    }
  }
  return has_kernels(A.scalar_type()) ? try_fold_matmul(A, B, sizes)
                                      : std::nullopt;
}

} // namespace at::native::batched
