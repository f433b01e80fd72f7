#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/native/linalg_batched/elementwise/Reductions.h>

#include <ATen/native/linalg_batched/elementwise/Rounding.h>
#include <ATen/native/linalg_batched/elementwise/Terms.h>
#include <ATen/native/linalg_batched/kernels/TiledReductions.h>

#include <cstring>

#ifndef AT_PER_OPERATOR_HEADERS
#include <ATen/CPUFunctions.h>
#else
#include <ATen/ops/linalg_cross_cpu_dispatch.h>
#include <ATen/ops/linalg_vector_norm_cpu_dispatch.h>
#endif

namespace at::native {

DEFINE_DISPATCH(tiled_norm_stub);
DEFINE_DISPATCH(tiled_extreme_stub);
DEFINE_DISPATCH(tiled_flags_stub);
DEFINE_DISPATCH(tiled_cross_stub);

namespace batched {
namespace {

const Op& kReduction = declare("reduction", [](Op& op) {
  op.fallback = Fallback::OwnKernel;
  op.is_minor = true;
});

const Op& kCross =
    declare("cross", [](Op& op) { op.fallback = Fallback::OwnKernel; });

constexpr int64_t kMostReducedTerms = 64;
// The number of results in a sample of Note [Matching the op's own rounding].
constexpr int64_t kSampledResults = 1024;

Problem problem_of_columns(const Op& op, const MatrixBatch& x, bool gains) {
  Problem problem{&op, x.dtype, x.count, x.rows, x.cols};
  problem.tiling = gains ? Tiling::BeatsLanes : Tiling::Slow;
  return problem;
}

bool reduces_in_tiles(const MatrixBatch& terms, bool gains) {
  return choose_route(problem_of_columns(kReduction, terms, gains)) ==
      Route::Tiled;
}

// Whether lanes beat a scalar loop that has little to set up.
bool fills_wide_lanes(const MatrixBatch& terms) {
  return has_wide_vectors() && fills_lanes(terms);
}

// The terms of a reduction of real numbers. Lanes load a few columns that lie
// side by side as one matrix, and many as neighbours.
std::optional<MatrixBatch> find_real_terms(
    const TensorBase& self,
    IntArrayRef dims,
    const TensorBase& result) {
  if (!may_reduce_in_tiles(self, dims) || !is_float_or_double(self)) {
    return std::nullopt;
  }
  const auto columns = find_terms(self, dims, result, kMostReducedTerms);
  return columns && lie_side_by_side(*columns) && columns->dims[0].size < 64
      ? side_by_side(*columns)
      : columns;
}

// all or any of a whole tensor.
bool try_scan(
    const TensorBase& self,
    bool wants_all,
    const TensorBase& result) {
  if (!may_scan(self) || !is_plain_cpu(result) || may_overlap(self, result) ||
      !reduces_in_tiles(input(self, 0, self.sizes()), /*gains=*/true)) {
    return false;
  }
  const auto* const flags = static_cast<const uint8_t*>(self.const_data_ptr());
  const size_t count = self.numel();
  // The flags are all false if the first is, and each equals the next.
  *result.mutable_data_ptr<bool>() = wants_all
      ? std::memchr(flags, 0, count) == nullptr
      : flags[0] != 0 || std::memcmp(flags, flags + 1, count - 1) != 0;
  return true;
}

NormOrder norm_order(int variant) {
  constexpr int kVectorBytes[] = {32, 0, 16, 64},
                kRuns[] = {1, 2 * kMostReducedTerms, 4, 2};
  return {kVectorBytes[variant / 8], variant / 4 % 2 == 1, kRuns[variant % 4]};
}
constexpr int kNormOrders = 32;

// The op's own kernel has one loop for terms that are neighbours, and one for
// all others.
int search_norm_orders(ScalarType dtype, int power, int64_t terms, bool dense) {
  // The terms of every second norm grow, so that the last roundings show.
  const int64_t step = dense ? 1 : kSampledResults;
  const Tensor sample = draw_sample(
      dense ? DimVector{kSampledResults, terms}
            : DimVector{terms, kSampledResults},
      dtype,
      /*seed=*/1,
      [&](int64_t i, double r) {
        const bool grows = (dense ? i / terms : i) % 2 == 1;
        return grows ? std::ldexp(r, static_cast<int>(i / step % terms / 4))
                     : r;
      });
  const int64_t dim = dense ? 1 : 0;
  const Tensor own = at::cpu::linalg_vector_norm(sample, power, dim);
  const Tensor ours = empty_beside(own, own.sizes(), dtype);
  const MatrixBatch columns = *find_terms(sample, dim, ours, terms);
  for (const auto variant : c10::irange(kNormOrders)) {
    tiled_norm_stub(
        kCPU, columns, power, norm_order(variant), rows_of(ours, columns));
    if (have_same_bits(ours, own)) {
      return variant;
    }
  }
  return -1;
}

// The vectors along a dimension, as a batch of columns.
MatrixBatch vectors_along(MatrixBatch batch, const TensorBase& x, int64_t dim) {
  batch.rows = x.size(dim);
  batch.row_stride = x.stride(dim);
  return batch;
}

struct CrossOperands {
  MatrixBatch result, a, b;
};

CrossOperands cross_operands(
    const TensorBase& a,
    const TensorBase& b,
    int64_t dim,
    const TensorBase& result) {
  DimVector shape(result.sizes());
  shape[c10::maybe_wrap_dim(dim, result.dim())] = 1;
  return {
      vectors_along(output(result, 0, shape), result, dim),
      vectors_along(input(a, 0, shape), a, dim),
      vectors_along(input(b, 0, shape), b, dim)};
}

int search_fused_products(ScalarType dtype) {
  const auto draw = [&](int seed) {
    return draw_sample(
        {kSampledResults, 3}, dtype, seed, [](int64_t, double r) { return r; });
  };
  const Tensor a = draw(1), b = draw(2), own = at::cpu::linalg_cross(a, b);
  const Tensor ours = empty_beside(own, own.sizes(), dtype);
  const CrossOperands x = cross_operands(a, b, /*dim=*/1, ours);
  for (const Fused fused : {Fused::Neither, Fused::First, Fused::Second}) {
    tiled_cross_stub(kCPU, x.a, x.b, fused, x.result);
    if (have_same_bits(ours, own)) {
      return static_cast<int>(fused);
    }
  }
  return -1;
}

} // namespace

bool try_vector_norm(
    const TensorBase& self,
    const Scalar& ord,
    OptionalIntArrayRef dims,
    const TensorBase& result) {
  const double p = ord.toDouble();
  if (!dims || self.dtype() != result.dtype() ||
      (p != 1 && p != 2 && !std::isinf(p))) {
    return false;
  }
  const auto terms = find_real_terms(self, *dims, result);
  if (!terms) {
    return false;
  }
  // But for the 2-norm of neighbours, the op's own kernel makes an iterator for
  // each result.
  const bool is_dense = terms->row_stride == 1;
  const bool gains = p == 2 && is_dense
      ? fills_wide_lanes(*terms) && terms->rows * self.element_size() <= 160
      : terms->count >= 4;
  const MatrixBatch norms = rows_of(result, *terms);
  if (std::isinf(p)) {
    if (!reduces_in_tiles(*terms, gains)) {
      return false;
    }
    tiled_extreme_stub(
        kCPU, *terms, Extreme{p > 0, /*of_sizes=*/true}, &norms, nullptr);
    return true;
  }
  static MatchedVariant orders[2][2][2][kMostReducedTerms + 1];
  const int power = static_cast<int>(p);
  Problem problem = problem_of_columns(kReduction, *terms, gains);
  const int variant =
      orders[terms->dtype == kDouble][power - 1][is_dense][terms->rows]
          .find_for(problem, [&] {
            return search_norm_orders(
                terms->dtype, power, terms->rows, is_dense);
          });
  if (choose_route(problem) != Route::Tiled || variant < 0) {
    return false;
  }
  tiled_norm_stub(kCPU, *terms, power, norm_order(variant), norms);
  return true;
}

bool try_extreme_values(
    const TensorBase& self,
    IntArrayRef dims,
    bool is_largest,
    const TensorBase& values) {
  const auto terms = find_real_terms(self, dims, values);
  if (!kKnowsRoundingOfAten || !terms) {
    return false;
  }
  // From 128 bytes of neighbours the op's own kernel uses vectors. It is then
  // quick, and does not always keep the first of 0 and -0.
  const int64_t neighbours = terms->row_stride == 1 ? terms->rows
      : terms->cols > 1                             ? terms->cols
      : lie_side_by_side(*terms)                    ? terms->dims[0].size
                                                    : 1;
  if (neighbours * self.element_size() >= 128 ||
      !reduces_in_tiles(*terms, fills_wide_lanes(*terms))) {
    return false;
  }
  const MatrixBatch rows = rows_of(values, *terms);
  tiled_extreme_stub(kCPU, *terms, Extreme{is_largest}, &rows, nullptr);
  return true;
}

bool try_extreme_places(
    const TensorBase& self,
    std::optional<int64_t> dim,
    bool is_largest,
    const TensorBase* values,
    const TensorBase& indices) {
  const auto terms = dim ? find_real_terms(self, *dim, indices) : std::nullopt;
  if (!terms ||
      (values &&
       (!is_plain_cpu(*values) || !values->is_contiguous() ||
        may_overlap(*values, self) || may_overlap(*values, indices))) ||
      !reduces_in_tiles(
          *terms,
          fills_wide_lanes(*terms) &&
              terms->rows * self.element_size() <= 128)) {
    return false;
  }
  const MatrixBatch rows = rows_of(values ? *values : indices, *terms);
  tiled_extreme_stub(
      kCPU,
      *terms,
      Extreme{is_largest},
      values ? &rows : nullptr,
      indices.mutable_data_ptr<int64_t>());
  return true;
}

bool may_scan(const TensorBase& self) {
  // On more flags, many threads could beat one.
  return is_plain_cpu(self) && self.scalar_type() == kBool &&
      self.numel() > 1 && is_worth_a_look(4 * self.numel()) &&
      self.numel() <= (1 << 24) && self.is_non_overlapping_and_dense();
}

bool try_all_or_any(
    const TensorBase& self,
    OptionalIntArrayRef dims,
    bool wants_all,
    const TensorBase& result) {
  if (self.scalar_type() != kBool || result.scalar_type() != kBool) {
    return false;
  }
  if (!dims) {
    return try_scan(self, wants_all, result);
  }
  if (!may_reduce_in_tiles(self, *dims)) {
    return false;
  }
  constexpr int64_t kMostFlags = 256;
  auto terms = find_terms(self, *dims, result, kMostFlags);
  if (terms && terms->row_stride != 1) {
    terms = side_by_side(*terms);
    if (terms->col_stride != 1) {
      return false;
    }
  }
  if (!terms || terms->dims.size() > 1 ||
      !reduces_in_tiles(
          *terms,
          terms->cols < kMostFlags && terms->count >= 64 &&
              terms->dims[0].stride > 0)) {
    return false;
  }
  tiled_flags_stub(
      kCPU,
      *terms,
      wants_all,
      static_cast<uint8_t*>(result.mutable_data_ptr()));
  return true;
}

bool may_cross_in_tiles(const TensorBase& a, const TensorBase& b) {
  return is_plain_cpu(a) && is_plain_cpu(b) && is_float_or_double(a) &&
      a.dtype() == b.dtype() &&
      (std::max(a.numel(), b.numel()) >= 768 || forces_tiles());
}

bool try_cross(
    const TensorBase& a,
    const TensorBase& b,
    int64_t dim,
    const TensorBase& result) {
  if (!may_cross_in_tiles(a, b) || !is_plain_cpu(result) ||
      result.dtype() != a.dtype() || result.numel() == 0 ||
      !result.is_non_overlapping_and_dense() || may_overlap(a, result) ||
      may_overlap(b, result)) {
    return false;
  }
  const CrossOperands x = cross_operands(a, b, dim, result);
  const auto divisions = [](const MatrixBatch& batch) {
    return fills_lanes(batch) ? 0 : batch.dims.size() - 1;
  };
  Problem problem = problem_of_columns(
      kCross,
      x.result,
      has_wide_vectors() &&
          divisions(x.a) + divisions(x.b) + divisions(x.result) <= 1);
  static MatchedVariant fused[2];
  const int variant = fused[a.scalar_type() == kDouble].find_for(
      problem, [&] { return search_fused_products(a.scalar_type()); });
  if (choose_route(problem) != Route::Tiled || variant < 0) {
    return false;
  }
  tiled_cross_stub(kCPU, x.a, x.b, static_cast<Fused>(variant), x.result);
  return true;
}

} // namespace batched
} // namespace at::native
