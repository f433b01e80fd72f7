#pragma once

#include <ATen/EmptyTensor.h>
#include <ATen/core/Tensor.h>
#include <ATen/native/linalg_batched/routing/Routing.h>

#include <atomic>
#include <cmath>
#include <random>

// Note [Matching the op's own rounding]
// Which products an op's own kernel fuses with a sum is its compiler's choice,
// and differs between releases and instruction sets. A kernel of ours that has
// to give the same bits therefore comes in variants. The first call that needs
// one runs the op's own kernel on a fixed sample, and keeps the variant that
// agrees with it. If none does, such calls stay with the op's own kernel.

namespace at::native::batched {

class MatchedVariant {
 public:
  // Returns the variant for a problem, or -1. In the second case the problem is
  // not going to take tiles. `search` finds the variant, or returns -1.
  template <typename Search>
  int find_for(Problem& problem, const Search& search) {
    if (peek_route(problem) != Route::Tiled) {
      return -1;
    }
    if (variant_ == kUnknown) {
      const StockGuard guard;
      variant_ = search();
    }
    if (variant_ < 0) {
      problem.obstacle =
          "this build of torch rounds in a way that is not known";
    }
    return variant_;
  }

 private:
  static constexpr int kUnknown = -2;
  std::atomic<int> variant_{kUnknown};
};

// Calls f with the numbers of a dense tensor, and how many there are. A complex
// element counts as two.
template <typename F>
auto with_numbers(const Tensor& x, const F& f) {
  const int64_t count = x.numel() * (x.is_complex() ? 2 : 1);
  return c10::toRealValueType(x.scalar_type()) == kFloat
      ? f(static_cast<float*>(x.mutable_data_ptr()), count)
      : f(static_cast<double*>(x.mutable_data_ptr()), count);
}

// A contiguous tensor whose number i is shape(i, r), for a random r between -1
// and 1. Torch's generators are left alone.
template <typename F>
Tensor draw_sample(IntArrayRef sizes, ScalarType dtype, int seed, F shape) {
  const Tensor sample(at::detail::empty_cpu(sizes, dtype));
  std::mt19937_64 bits(seed);
  with_numbers(sample, [&](auto* numbers, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      numbers[i] = static_cast<std::decay_t<decltype(*numbers)>>(
          shape(i, static_cast<double>(bits()) * 0x1p-63 - 1));
    }
  });
  return sample;
}

// For dense tensors of one layout. All NaNs count as the same.
inline bool have_same_bits(const Tensor& a, const Tensor& b) {
  return with_numbers(a, [&](auto* x, int64_t count) {
    const auto* y = static_cast<decltype(x)>(b.mutable_data_ptr());
    return std::equal(x, x + count, y, [](auto p, auto q) {
      return p == q ? std::signbit(p) == std::signbit(q)
                    : std::isnan(p) && std::isnan(q);
    });
  });
}

} // namespace at::native::batched
