#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/elementwise/Elementwise.h>

#include <ATen/ScalarOps.h>
#include <ATen/native/linalg_batched/Operands.h>
#include <ATen/native/linalg_batched/elementwise/Call.h>
#include <ATen/native/linalg_batched/elementwise/Rounding.h>

#ifndef AT_PER_OPERATOR_HEADERS
#include <ATen/CPUFunctions.h>
#else
#include <ATen/ops/add_cpu_dispatch.h>
#include <ATen/ops/div_cpu_dispatch.h>
#include <ATen/ops/mul_cpu_dispatch.h>
#include <ATen/ops/sub_cpu_dispatch.h>
#endif

namespace at::native::batched {
namespace {

int64_t widest_stride(const ElementwiseCall& call, int dim) {
  int64_t widest = 0;
  for (const auto& input : call.inputs) {
    widest = std::max(widest, input.strides[dim]);
  }
  return widest;
}

int64_t count_rows(const ElementwiseCall& call) {
  return c10::multiply_integers(call.sizes.begin() + 1, call.sizes.end());
}

// Whether each input with gaps in its rows is transposed in registers, and not
// fetched element by element.
bool moves_tiles(const ElementwiseCall& call) {
  return std::all_of(call.inputs.begin(), call.inputs.end(), [](const auto& x) {
    return x.strides[0] <= 1 ||
        (x.strides[1] == 1 && (x.element_size == 4 || x.element_size == 8));
  });
}

// Whether the op's own kernel has a poor inner loop.
bool has_poor_rows(const ElementwiseCall& call) {
  const int64_t row = call.sizes[0],
                bytes = row *
      std::max(call.element_size, call.inputs.back().element_size);
  if (widest_stride(call, 0) > 1 && bytes >= 64) {
    // A single matrix has transposing kernels of its own, and ours transposes
    // four rows at a time.
    return row <= (moves_tiles(call) ? 2 * kMaxLaneSize : 20) &&
        call.sizes[1] >= 4 && call.sizes.size() > 2;
  }
  // What is saved is the start of a loop for each row. That has to pay for
  // listing the moves, and for copying the rows of an operand with gaps.
  const bool has_gaps = widest_stride(call, 1) > row;
  return row > 1 && count_rows(call) >= 2048 &&
      (has_gaps ? bytes <= 32 : bytes < 64);
}

// The rule for an op whose own kernel is slow even on long rows, because it has
// no vector loop or converts an operand first.
bool beats_slow_loop(const ElementwiseCall& call) {
  return has_wide_vectors() &&
      (has_poor_rows(call) ||
       (widest_stride(call, 0) <= 1 &&
        call.sizes[0] * count_rows(call) >= 8192));
}

// Whether masking a batch of matrices beats tril's and triu's own kernel.
bool gains_from_mask(
    const TensorBase& self,
    int64_t zeros,
    const TensorBase& result) {
  const int64_t rows = self.size(-2), cols = self.size(-1),
                row_bytes = cols * self.element_size(),
                all_rows = self.numel() / cols;
  if (self.is_same(result)) {
    // That kernel then writes only the zeros, while a mask rewrites every
    // entry.
    return row_bytes <= 128 && 4 * zeros >= rows * cols && all_rows >= 512;
  }
  // It copies long rows well. A large matrix does not stay in the nearest cache
  // while it is transposed.
  return all_rows >= 128 && (rows >= 4 || cols < 32) &&
      (self.stride(-1) == 1 || rows * row_bytes <= 16384);
}

bool try_inputs(
    Elementwise op,
    std::initializer_list<const TensorBase*> inputs,
    const TensorBase& result,
    bool (*gains)(const ElementwiseCall&)) {
  const auto call = describe_call(inputs, result);
  return call && try_call(elementwise_problem(result, gains(*call)), op, *call);
}

// See Note [Matching the op's own rounding]. The sample's rows are long enough
// for that kernel's vector loop, and leave some elements to its scalar one.
bool complex_loop_matches(Elementwise op, ScalarType dtype) {
  const auto shape = [](int64_t, double r) {
    const double special[] = {0.0, -0.0, INFINITY, -INFINITY, NAN};
    const auto pick = static_cast<int>(std::abs(r) * 1e6) % 16;
    return pick < 5 ? special[pick] : r;
  };
  const bool adds = op < Elementwise::MulByReal;
  const Tensor a = draw_sample({8, 4, 47}, dtype, /*seed=*/1, shape);
  const Tensor b = draw_sample(
      {8, 1, 47}, adds ? dtype : toRealValueType(dtype), /*seed=*/2, shape);
  const Tensor own = op == Elementwise::AddComplex ? at::cpu::add(a, b)
      : op == Elementwise::SubComplex              ? at::cpu::sub(a, b)
      : op == Elementwise::MulByReal               ? at::cpu::mul(a, b)
                                                   : at::cpu::div(a, b);
  const Tensor ours = empty_beside(a, a.sizes(), dtype);
  return tiled_elementwise_stub(kCPU, op, *describe_call({&a, &b}, ours)) &&
      have_same_bits(ours, own);
}

bool complex_gains(
    Elementwise op,
    const TensorBase& a,
    const TensorBase& b,
    const ElementwiseCall& call) {
  // The op's own kernel multiplies well. Its time goes into starting rows, or
  // into converting a large real operand.
  const bool is_slow = op == Elementwise::DivByReal ||
      (op == Elementwise::MulByReal && a.sizes() == b.sizes());
  return is_slow
      ? beats_slow_loop(call)
      : has_poor_rows(call) && (b.is_complex() || has_wide_vectors());
}

bool try_complex(
    Elementwise op,
    const TensorBase& a,
    const TensorBase& b,
    const TensorBase& result) {
  const ScalarType dtype = a.scalar_type();
  if ((dtype != kComplexFloat && dtype != kComplexDouble) ||
      result.scalar_type() != dtype) {
    return false;
  }
  const auto call = describe_call({&a, &b}, result);
  // The op's own kernel may have to redo a product, and then needs the inputs.
  if (!call || (op == Elementwise::MulByReal && may_overlap(a, result))) {
    return false;
  }
  Problem problem = elementwise_problem(result, complex_gains(op, a, b, *call));
  static MatchedVariant matches[4][2];
  matches[static_cast<int>(op) - static_cast<int>(Elementwise::AddComplex)]
         [dtype == kComplexDouble]
             .find_for(problem, [&] {
               return complex_loop_matches(op, dtype) ? 0 : -1;
             });
  return try_call(problem, op, *call);
}

} // namespace

bool may_be_tiled(const TensorBase& a, const TensorBase& b) {
  return is_plain_cpu(a) && is_plain_cpu(b) && a.dtype() == b.dtype() &&
      a.dim() > 0 && b.dim() > 0 &&
      !(a.is_contiguous() && b.is_contiguous() && a.numel() == b.numel() &&
        a.sizes() == b.sizes()) &&
      is_worth_a_look(std::max(a.numel(), b.numel()));
}

bool may_scale(const TensorBase& complex, const TensorBase& real) {
  return complex.is_complex() && is_float_or_double(real) &&
      toRealValueType(complex.scalar_type()) == real.scalar_type() &&
      is_plain_cpu(complex) && is_plain_cpu(real) && complex.dim() > 0 &&
      real.dim() > 0 &&
      is_worth_a_look(std::max(complex.numel(), real.numel()));
}

bool may_compare(const TensorBase& a, const TensorBase& b) {
  return is_plain_cpu(a) && is_plain_cpu(b) && is_float_or_double(a) &&
      a.dtype() == b.dtype() && is_worth_a_look(std::max(a.numel(), b.numel()));
}

bool may_compare(const TensorBase& a, const Scalar& b) {
  // A larger number could overflow, or be rounded twice on its way to a's type.
  return may_compare(a, a) && !b.isComplex() &&
      (std::abs(b.toDouble()) < 0x1p53 || !std::isfinite(b.toDouble()));
}

bool try_binary(
    Elementwise op,
    const TensorBase& a,
    const TensorBase& b,
    const TensorBase& result) {
  if (op >= Elementwise::Equal) {
    return may_compare(a, b) && result.scalar_type() == kBool &&
        try_inputs(op, {&a, &b}, result, [](const auto& call) {
             return has_poor_rows(call) || beats_slow_loop(call);
           });
  }
  if (!result.is_complex()) {
    return is_float_or_double(a) && may_be_tiled(a, b) &&
        result.dtype() == a.dtype() &&
        try_inputs(op, {&a, &b}, result, &has_poor_rows);
  }
  if (op == Elementwise::Div) {
    return may_scale(a, b) && try_complex(Elementwise::DivByReal, a, b, result);
  }
  const TensorBase& complex = a.is_complex() ? a : b;
  const TensorBase& real = a.is_complex() ? b : a;
  return may_scale(complex, real) &&
      try_complex(Elementwise::MulByReal, complex, real, result);
}

bool try_binary(
    Elementwise op,
    const TensorBase& a,
    const Scalar& b,
    const TensorBase& result) {
  return may_compare(a, b) &&
      try_binary(
             op,
             a,
             at::detail::scalar_tensor_static(b, a.scalar_type(), kCPU),
             result);
}

bool try_add(
    const TensorBase& a,
    const TensorBase& b,
    const Scalar& alpha,
    const TensorBase& result) {
  // With another alpha, the result depends on whether a product is fused.
  if (!may_be_tiled(a, b) || alpha.isComplex() ||
      std::abs(alpha.toDouble()) != 1) {
    return false;
  }
  const bool adds = alpha.toDouble() > 0;
  return result.is_complex()
      ? try_complex(
            adds ? Elementwise::AddComplex : Elementwise::SubComplex,
            a,
            b,
            result)
      : try_binary(adds ? Elementwise::Add : Elementwise::Sub, a, b, result);
}

bool try_copy(const TensorBase& target, const TensorBase& source) {
  return may_be_tiled(target, source) && is_movable(source.scalar_type()) &&
      !coincide(target, source) &&
      try_inputs(Elementwise::Copy, {&source}, target, [](const auto& call) {
           // Both kernels move 16 bytes at a time.
           return has_poor_rows(call) &&
               (call.element_size < 16 || call.sizes[0] <= 4);
         });
}

bool may_gather(const TensorBase& self) {
  // Each row costs the op's own kernel as much as dozens of elements do.
  return is_plain_cpu(self) && !self.is_non_overlapping_and_dense() &&
      is_float_or_double(self) && is_worth_a_look(4 * self.numel());
}

bool try_gather(const TensorBase& self, const TensorBase& result) {
  return may_gather(self) && self.dtype() == result.dtype() &&
      try_inputs(Elementwise::Copy, {&self}, result, [](const auto& call) {
           return call.sizes[0] > 1 && call.sizes[0] <= 16 &&
               count_rows(call) >= 256;
         });
}

bool may_select(
    const TensorBase& condition,
    const TensorBase& yes,
    const TensorBase& no) {
  return is_plain_cpu(condition) && is_plain_cpu(yes) && is_plain_cpu(no) &&
      condition.scalar_type() == kBool && fits_a_lane(yes) &&
      yes.dtype() == no.dtype() &&
      is_worth_a_look(std::max({condition.numel(), yes.numel(), no.numel()}));
}

bool try_where(
    const TensorBase& condition,
    const TensorBase& yes,
    const TensorBase& no,
    const TensorBase& result) {
  return may_select(condition, yes, no) && result.dtype() == yes.dtype() &&
      try_inputs(
             Elementwise::Where,
             {&condition, &yes, &no},
             result,
             &beats_slow_loop);
}

bool try_masked_fill(
    const TensorBase& self,
    const TensorBase& mask,
    const Scalar& value) {
  // A call that has two faults is to raise the error for its mask.
  return may_select(mask, self, self) && describe_call({&mask}, self) &&
      try_where(
             mask,
             at::detail::scalar_tensor_static(value, self.scalar_type(), kCPU),
             self,
             self);
}

bool try_triangle(
    const TensorBase& self,
    int64_t diagonal,
    bool upper,
    const TensorBase& result) {
  const int64_t rows = self.size(-2), cols = self.size(-1);
  // The mask is made for each call, which pays only over several matrices.
  if (self.dim() < 3 || self.numel() == 0 || rows > kMaxLaneSize ||
      cols > kMaxLaneSize || !is_plain_cpu(self) || !fits_a_lane(self) ||
      !is_worth_a_look(self.numel() < 8 * rows * cols ? 0 : self.numel()) ||
      policy() == Policy::Stock) {
    return false;
  }
  diagonal = std::clamp(diagonal, -rows, cols);
  // The number of entries in a row that lie left of the triangle's edge.
  const auto left_in = [&](int64_t i) {
    return std::clamp<int64_t>(i + diagonal + !upper, 0, cols);
  };
  int64_t zeros = 0;
  for (const auto i : c10::irange(rows)) {
    zeros += upper ? left_in(i) : cols - left_in(i);
  }
  if (!gains_from_mask(self, zeros, result) && !forces_tiles()) {
    return false;
  }
  const TensorBase mask =
      at::detail::empty_cpu({rows, cols}, self.scalar_type());
  const int64_t size = self.element_size();
  auto* row = static_cast<uint8_t*>(mask.mutable_data_ptr());
  for (int64_t i = 0; i < rows; ++i, row += cols * size) {
    const int64_t left = left_in(i);
    std::fill_n(row, left * size, upper ? 0 : 0xff);
    std::fill_n(row + left * size, (cols - left) * size, upper ? 0xff : 0);
  }
  return try_inputs(Elementwise::Mask, {&self, &mask}, result, [](const auto&) {
    return true;
  });
}

} // namespace at::native::batched
