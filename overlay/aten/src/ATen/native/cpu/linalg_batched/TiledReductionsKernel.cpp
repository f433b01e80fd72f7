#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/cpu/linalg_batched/Register.h>
#include <ATen/native/linalg_batched/kernels/TiledReductions.h>

#if AT_BATCHED_LANES_ENABLED()

namespace at::native::batched {
namespace {

// The ops' own kernels take several times as long as these.
constexpr double kGain = 3;

// A product that is rounded before it is used, whatever the compiler would like
// to fuse. Adding -0 changes no number, but the compiler does not see the -0.
template <typename V>
struct RoundedProduct {
  V zero;

  RoundedProduct() {
    const volatile double hidden = -0.0;
    zero = V(static_cast<double>(hidden));
  }

  C10_ALWAYS_INLINE V operator()(V a, V b) const {
    return fmadd(a, b, zero);
  }
};

template <typename V, int Power>
void norms(const MatrixBatch& terms, NormOrder order, const MatrixBatch& to) {
  Plan<V> plan(terms.count, /*width=*/1);
  const Region in = plan.load(terms), out = plan.produce(to);
  const int lanes = order.vector_bytes / sizeof(typename V::value_type),
            whole = lanes == 0 ? 0 : in.rows - in.rows % lanes,
            unfused = in.rows - (in.rows - whole) % order.run;
  const RoundedProduct<V> times;
  const auto add = [=](V sum, V x, bool fuses) {
    return Power == 1 ? sum + abs1(x)
        : fuses       ? fmadd(x, x, sum)
                      : sum + times(x, x);
  };
  plan.launch(
      in.rows * in.cols,
      [=](auto /*team*/, V* slab) {
        for (int j = 0; j < in.cols; ++j) {
          const V* const x = &in.in(slab)(0, j);
          V sum(0);
          for (int lane = 0; lane < std::min(lanes, whole); ++lane) {
            V part(0);
            for (int i = lane; i < whole; i += lanes) {
              part = add(part, x[i], order.fuses_vectors);
            }
            sum = sum + part;
          }
          for (int i = whole; i < in.rows; ++i) {
            sum = add(sum, x[i], i >= unfused);
          }
          out.in(slab)(0, j) = Power == 1 ? sum : sqrt(sum);
        }
      },
      kGain);
}

void tiled_norm(
    const MatrixBatch& terms,
    int power,
    NormOrder order,
    const MatrixBatch& to) {
  AT_DISPATCH_FLOATING_TYPES(terms.dtype, "tiled_norm", [&] {
    power == 1 ? norms<Simd<scalar_t>, 1>(terms, order, to)
               : norms<Simd<scalar_t>, 2>(terms, order, to);
  });
}

template <typename V>
void extremes(
    const MatrixBatch& terms,
    Extreme extreme,
    const MatrixBatch* values,
    int64_t* indices) {
  using Bits = typename V::Bits;
  Plan<V> plan(terms.count, /*width=*/1);
  const Region in = plan.load(terms);
  const Region out = values ? plan.produce(*values) : plan.add(1, in.cols);
  // The smallest term is the largest once the signs are flipped.
  const Bits sign = ~(~Bits{} >> 1);
  const Bits kept = extreme.of_sizes ? ~sign : ~Bits{},
             flipped = extreme.is_largest ? Bits{} : sign;
  plan.launch(
      2 * in.rows * in.cols,
      [=](auto team, V* slab) {
        for (int j = 0; j < in.cols; ++j) {
          const V* const column = &in.in(slab)(0, j);
          const auto term = [&](int i) -> V {
            return (typename V::Reg)(((Bits)column[i].reg & kept) ^ flipped);
          };
          V best = term(0), index(0), place(0);
          for (int i = 1; i < in.rows; ++i) {
            const V x = term(i);
            const auto wins = (best == best) & ((x > best) | !(x == x));
            place = place + V(1);
            best = select(wins, x, best);
            index = select(wins, place, index);
          }
          out.in(slab)(0, j) = (typename V::Reg)((Bits)best.reg ^ flipped);
          if (indices) {
            int32_t found[V::kLanes];
            const auto ints =
                __builtin_convertvector(index.reg, Vector<int32_t, V::kLanes>);
            std::memcpy(found, &ints, sizeof(found));
            int64_t* const to = indices + team.group.first * in.cols + j;
            for (int64_t lane = 0; lane < team.group.count; ++lane) {
              to[lane * in.cols] = found[lane];
            }
          }
        }
      },
      kGain);
}

void tiled_extreme(
    const MatrixBatch& terms,
    Extreme extreme,
    const MatrixBatch* values,
    int64_t* indices) {
  AT_DISPATCH_FLOATING_TYPES(terms.dtype, "tiled_extreme", [&] {
    extremes<Simd<scalar_t>>(terms, extreme, values, indices);
  });
}

// A term decides `all` if it is false, and `any` if it is true. Any byte other
// than zero is true.
template <bool WantsAll>
void flags(const MatrixBatch& terms, uint8_t* results, int64_t m, int64_t end) {
  constexpr int64_t kStep = 16;
  using Bytes = Vector<int8_t, kStep>;
  const auto decides = [](const uint8_t* at) {
    Bytes bytes;
    std::memcpy(&bytes, at, kStep);
    return (Bytes)(WantsAll ? bytes == 0 : bytes != 0);
  };
  const auto* const data = static_cast<const uint8_t*>(terms.data);
  const int64_t rows = terms.rows, cols = terms.cols,
                row_stride = terms.row_stride, apart = terms.dims[0].stride;
  // Vectors run over the ends of a matrix and of its results, so the last
  // matrices are left to a scalar loop.
  const int64_t vector_end =
      apart == 0 ? m : end - at::divup(kStep, std::min(apart, cols));
  if (cols == 1) {
    const int64_t last = (rows - 1) / kStep * kStep;
    const Bytes places{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const auto inside = (Bytes)(places < static_cast<int8_t>(rows - last));
    for (; m < vector_end; ++m) {
      const uint8_t* const x = data + m * apart;
      Bytes found = decides(x + last) & inside;
      for (int64_t i = 0; i < last; i += kStep) {
        found |= decides(x + i);
      }
      const auto halves = (Vector<int64_t, 2>)found;
      results[m] = ((halves[0] | halves[1]) != 0) != WantsAll;
    }
  }
  for (; m < vector_end; ++m) {
    for (int64_t j = 0; j < cols; j += kStep) {
      Bytes found{};
      for (int64_t i = 0; i < rows; ++i) {
        found |= decides(data + m * apart + i * row_stride + j);
      }
      found = (WantsAll ? ~found : found) & 1;
      std::memcpy(results + m * cols + j, &found, kStep);
    }
  }
  for (; m < end; ++m) {
    for (int64_t j = 0; j < cols; ++j) {
      bool found = false;
      for (int64_t i = 0; i < rows; ++i) {
        found |= (data[m * apart + i * row_stride + j] != 0) != WantsAll;
      }
      results[m * cols + j] = found != WantsAll;
    }
  }
}

void tiled_flags(const MatrixBatch& terms, bool wants_all, uint8_t* results) {
  const int64_t entries = terms.rows * terms.cols;
  const Workload work{
      terms.count,
      /*nanoseconds_each=*/1 + 0.02 * entries,
      kGain,
      threads_for_elements(terms.count * entries)};
  share_out(work, [&](int64_t begin, int64_t end) {
    wants_all ? flags<true>(terms, results, begin, end)
              : flags<false>(terms, results, begin, end);
  });
}

template <typename V>
void crosses(
    const MatrixBatch& a,
    const MatrixBatch& b,
    Fused fused,
    const MatrixBatch& result) {
  Plan<V> plan(a.count, /*width=*/1);
  const Region first = plan.load(a), second = plan.load(b),
               out = plan.produce(result);
  const RoundedProduct<V> times;
  const auto difference = [=](V p, V q, V r, V s) {
    return fused == Fused::First ? fmadd(p, q, -times(r, s))
        : fused == Fused::Second ? fnmadd(r, s, times(p, q))
                                 : times(p, q) - times(r, s);
  };
  plan.launch(
      /*cost=*/6,
      [=](auto /*team*/, V* slab) {
        const V *x = first.in(slab).data, *y = second.in(slab).data;
        V* const z = out.in(slab).data;
        z[0] = difference(x[1], y[2], x[2], y[1]);
        z[1] = difference(x[2], y[0], x[0], y[2]);
        z[2] = difference(x[0], y[1], x[1], y[0]);
      },
      kGain);
}

void tiled_cross(
    const MatrixBatch& a,
    const MatrixBatch& b,
    Fused fused,
    const MatrixBatch& result) {
  AT_DISPATCH_FLOATING_TYPES(a.dtype, "tiled_cross", [&] {
    crosses<Simd<scalar_t>>(a, b, fused, result);
  });
}

} // namespace
} // namespace at::native::batched

#endif

namespace at::native {

REGISTER_TILED_KERNEL(tiled_norm_stub, tiled_norm)
REGISTER_TILED_KERNEL(tiled_extreme_stub, tiled_extreme)
REGISTER_TILED_KERNEL(tiled_flags_stub, tiled_flags)
REGISTER_TILED_KERNEL(tiled_cross_stub, tiled_cross)

} // namespace at::native
