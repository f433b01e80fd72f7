#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/folding/FoldedBatch.h>

#include <ATen/ExpandUtils.h>
#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/native/MayBeDifferentiated.h>
#include <ATen/native/linalg_batched/routing/GpuSwitch.h>
#include <c10/util/irange.h>

#include <algorithm>

namespace at::native::batched {
namespace {

c10::SymIntArrayRef batch_of(const Tensor& matrices) {
  return matrices.sym_sizes().slice(0, matrices.dim() - 2);
}

SymDimVector matrices_of(
    c10::SymIntArrayRef batch,
    const c10::SymInt& rows,
    const c10::SymInt& cols) {
  SymDimVector sizes(batch);
  sizes.append({rows, cols});
  return sizes;
}

// The answer for equal shapes needs no guard on a symbolic size.
bool shares(const Tensor& A, const Tensor& X) {
  return batch_of(A) != batch_of(X) && !FoldedBatch(A, X).is_trivial();
}

// A subclass such as DTensor may be unable to merge its batch dimensions. The
// tensors of a trace are subclasses too, but come with a dispatch mode.
bool may_reshape(const Tensor& A, const Tensor& X) {
  return routes_are_on_for(A) &&
      (c10::impl::dispatch_mode_enabled() ||
       !X.key_set().has(DispatchKey::Python));
}

} // namespace

FoldedBatch::FoldedBatch(const Tensor& A, const Tensor& B)
    : matrix_batch_(batch_of(A)),
      batch_(infer_size_symdimvector(batch_of(A), batch_of(B))) {
  const auto dims = static_cast<int64_t>(batch_.size());
  const int64_t missing = dims - (A.dim() - 2);
  DimVector shared;
  for (const auto d : c10::irange(dims)) {
    if (d < missing || (matrix_batch_[d - missing] == 1 && batch_[d] != 1)) {
      shared.push_back(d);
      copies_ *= batch_[d];
    } else {
      order_.push_back(d);
    }
  }
  shared_dims_ = static_cast<int64_t>(shared.size());
  order_.append(shared);
}

Tensor FoldedBatch::fold(const Tensor& B, bool left) const {
  const Tensor rows = left ? B.mT() : B;
  const auto k = rows.sym_size(-2), n = rows.sym_size(-1);
  const auto dims = static_cast<int64_t>(order_.size());
  DimVector order(order_);
  order.append({dims, dims + 1});
  const Tensor folded =
      rows.expand_symint(matrices_of(batch_, k, n))
          .permute(order)
          .reshape_symint(matrices_of(matrix_batch_, copies_ * k, n));
  return left ? folded.mT() : folded;
}

Tensor FoldedBatch::unfold(const Tensor& X, const c10::SymInt& k, bool left)
    const {
  const Tensor rows = left ? X.mT() : X;
  const auto dims = static_cast<int64_t>(order_.size());
  SymDimVector permuted;
  DimVector inverse(dims);
  for (const auto d : c10::irange(dims)) {
    permuted.push_back(batch_[order_[d]]);
    inverse[order_[d]] = d;
  }
  inverse.append({dims, dims + 1});
  const Tensor unfolded =
      rows.reshape_symint(matrices_of(permuted, k, rows.sym_size(-1)))
          .permute(inverse);
  return left ? unfolded.mT() : unfolded;
}

std::vector<Tensor> FoldedBatch::pieces(const Tensor& X) const {
  constexpr int64_t kPieces = 8;
  constexpr size_t kSmallBytes = 256 * 1024;
  DimVector long_dims;
  std::copy_if(
      order_.begin(),
      order_.end(),
      std::back_inserter(long_dims),
      [&](int64_t d) { return X.size(d) > 1; });
  if (std::is_sorted(long_dims.begin(), long_dims.end()) ||
      X.nbytes() <= kSmallBytes) {
    return {X};
  }
  const int64_t longest = *std::max_element(
      order_.end() - shared_dims_, order_.end(), [&](int64_t a, int64_t b) {
        return X.size(a) < X.size(b);
      });
  return X.chunk(kPieces, longest);
}

Tensor matmul_shared(const Tensor& A, const Tensor& X, bool left) {
  const auto times_A = [&](const Tensor& Y) {
    return left ? A.matmul(Y) : Y.matmul(A);
  };
  if (!shares(A, X) || !may_reshape(A, X)) {
    return times_A(X);
  }
  const FoldedBatch batch(A, X);
  return batch.unfold(
      times_A(batch.fold(X, left)), X.sym_size(left ? -1 : -2), left);
}

Tensor matmul_summed_to(const Tensor& A, const Tensor& L, const Tensor& R) {
  if (!shares(A, L)) {
    return L.matmul(R);
  }
  if (!may_reshape(A, L)) {
    return L.matmul(R).sum_to_size_symint(
        matrices_of(batch_of(A), L.sym_size(-2), R.sym_size(-1)));
  }
  const FoldedBatch batch(A, L);
  return batch.fold(L, /*left=*/true).matmul(batch.fold(R, /*left=*/false));
}

bool collapse(Tensor& A, Tensor& pivots) {
  bool collapsed = false;
  for (const auto d : c10::irange(A.dim() - 2)) {
    if (A.stride(d) == 0 && A.size(d) > 1 &&
        (!pivots.defined() || pivots.stride(d) == 0)) {
      A = A.narrow(d, 0, 1);
      if (pivots.defined()) {
        pivots = pivots.narrow(d, 0, 1);
      }
      collapsed = true;
    }
  }
  return collapsed;
}

Tensor collapse_if_constant(const Tensor& A) {
  Tensor result = A, no_pivots;
  if (routes_are_on_for(A) && !isTensorSubclassLike(A) &&
      !may_be_differentiated(A)) {
    collapse(result, no_pivots);
  }
  return result;
}

} // namespace at::native::batched
