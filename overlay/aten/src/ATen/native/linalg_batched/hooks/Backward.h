#pragma once

#include <ATen/native/MayBeDifferentiated.h>
#include <ATen/native/linalg_batched/hooks/Deferred.h>
#include <ATen/native/linalg_batched/routing/Problem.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>

// Note [Fused gradients]
// A derivative formula is a chain of ops, each of which passes over the batch
// and allocates its result. The formula therefore first offers its arguments to
// a try_OP_backward hook, whose kernel makes one pass in lanes. That kernel has
// no derivative, and tracers cannot see it. So a hook declines wherever its
// result may be differentiated or traced, and the formula runs. The exception
// is in Note [Deferred gradients].

namespace at::native::batched {

// Whether a kernel may read a tensor in place of ops that would be recorded.
inline bool is_plain_constant(const Tensor& tensor) {
  constexpr DispatchKeySet kPlainCuda(
      {DispatchKey::CUDA,
       DispatchKey::ADInplaceOrView,
       DispatchKey::AutogradCUDA,
       DispatchKey::AutocastCUDA});
  const Tensor plain = tensor.is_conj() ? tensor.conj() : tensor;
  return (is_plain_cpu(plain) || kPlainCuda.isSupersetOf(plain.key_set())) &&
      !may_be_differentiated(tensor);
}

// Formulas and kernels alike are a few products and solves, so one cost serves.
inline void describe_backward_op(Op& op) {
  op.goes_by_area = true;
  op.lane_cost = {0.6, 0.9, /*fewest=*/1, /*growth=*/2};
  op.fallback = Fallback::OwnKernel;
}

// The least_batch of a kernel that takes other steps than its formula, and so
// rounds differently. In float32 a plain tensor's gradient would then differ
// visibly from that of a subclass, or under vmap. So a few matrices take the
// formula under every policy.
inline int64_t fewest_unlike_formula(const Problem& problem) {
  return problem.dtype == kFloat ? 16 : 1;
}

// Whether a hook that takes lanes has to leave its kernel to a compiled graph.
inline bool is_tracing() {
  return c10::impl::dispatch_mode_enabled() && !is_deferred_call();
}

// The number of matrices to route by. A graph for batches of any size is
// traced once for small ones, and once for large ones.
inline int64_t batch_to_route(c10::SymIntArrayRef shape) {
  constexpr int64_t kLarge = 64;
  c10::SymInt count = 1;
  for (const c10::SymInt& size : shape) {
    count *= size;
  }
  const auto known = count.maybe_as_int();
  return known ? *known : count >= kLarge ? kLarge : 1;
}

// The number of entries in the last dimensions, or 0 if a trace leaves it open.
inline int64_t known_entries(c10::SymIntArrayRef sides) {
  int64_t entries = 1;
  for (const c10::SymInt& side : sides) {
    entries *= side.maybe_as_int().value_or(0);
  }
  return entries;
}

// Whether a gradient takes lanes. The `others` may be undefined, and have to
// be of the batch of `matrices` if they are not. The largest tensor counts.
inline bool
backward_takes_lanes(const Op& op, const Tensor& matrices, Operands others) {
  const bool traced = is_tracing();
  if ((policy() == Policy::Stock && !is_deferred_call()) ||
      !has_kernels(matrices.scalar_type()) ||
      !(traced ? may_defer(matrices, others) : is_plain_constant(matrices)) ||
      matrices.sym_numel() == 0) {
    return false;
  }
  const auto sizes = matrices.sym_sizes();
  const size_t depth = sizes.size() - 2;
  const auto shape = sizes.slice(0, depth);
  const ScalarType real = toRealValueType(matrices.scalar_type());
  Problem problem{
      &op,
      matrices.scalar_type(),
      /*batch=*/1,
      known_entries(sizes.slice(depth, 1)),
      known_entries(sizes.slice(depth + 1))};
  problem.on_gpu = matrices.is_cuda();
  if (problem.rows * problem.cols == 0 ||
      (problem.on_gpu && depth > kMaxGpuBatchDims)) {
    return false;
  }
  for (const Tensor& other : others) {
    if (!other.defined()) {
      continue;
    }
    const int64_t rank = other.dim() - (matrices.dim() - 2);
    if (!(traced || is_plain_constant(other)) ||
        other.device() != matrices.device() || rank < 0 || rank > 2 ||
        other.sym_sizes().slice(0, depth) != shape ||
        (other.scalar_type() != kInt &&
         toRealValueType(other.scalar_type()) != real)) {
      return false;
    }
    const int64_t entries = known_entries(other.sym_sizes().slice(depth));
    if (entries == 0) {
      return false;
    }
    problem.cols = std::max(problem.cols, entries / problem.rows);
  }
  problem.batch = batch_to_route(shape);
  if (is_deferred_call()) {
    record_route(problem, Route::Lanes, "chosen when the graph was compiled");
    return true;
  }
  if (op.least_batch && problem.batch < op.least_batch(problem)) {
    return false;
  }
  return (traced ? peek_route(problem) : choose_route(problem)) == Route::Lanes;
}

// Describes the tensors of one kernel call, which have the batch of `matrices`.
class BackwardCall {
 public:
  explicit BackwardCall(const Tensor& matrices) : matrices_(matrices) {}

  DeviceType device() const {
    return matrices_.device().type();
  }

  MatrixBatch read(const Tensor& tensor) {
    const IntArrayRef shape = batch_shape(matrices_);
    const Tensor& plain =
        tensor.is_conj() ? copies_.emplace_back(tensor.resolve_conj()) : tensor;
    return input(plain, static_cast<int>(tensor.dim() - shape.size()), shape);
  }

  std::optional<MatrixBatch> read_if_defined(
      const Tensor& tensor,
      bool transposed = false) {
    return tensor.defined() ? std::optional(read(tensor).transposed(transposed))
                            : std::nullopt;
  }

  // Makes a contiguous gradient with these sides for each matrix.
  MatrixBatch write(Tensor& gradient, IntArrayRef sides) const {
    const IntArrayRef shape = batch_shape(matrices_);
    gradient = empty_beside(
        matrices_, with_sides(shape, sides), matrices_.scalar_type());
    return output(gradient, static_cast<int>(sides.size()), shape);
  }

 private:
  const Tensor& matrices_;
  c10::SmallVector<Tensor, 2> copies_;
};

inline IntArrayRef sides_of(const Tensor& tensor, int64_t rank = 2) {
  return tensor.sizes().slice(tensor.dim() - rank);
}

} // namespace at::native::batched
