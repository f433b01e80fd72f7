#pragma once

#include <ATen/native/cpu/linalg_batched/ProductTiles.h>

#include <optional>

namespace at::native::batched {
inline namespace CPU_CAPABILITY {

#if defined(CPU_CAPABILITY_AVX512)

// Multiplies real matrices whose rows are too short to fill a register. One
// register holds several rows of the result, or several whole matrices. Each
// step loads the stretch of A and of B that those need, and a permutation
// brings the right number to each lane. The sums are those of multiply_rows().
template <typename T>
class PackedRows {
 public:
  // For jobs with the depth and the strides of this one, and results of m x n.
  // Gives nothing unless a register can hold at least two rows.
  static std::optional<PackedRows>
  plan(const TileJob<T>& job, int64_t m, int64_t n, bool fuses) {
    if (job.depth > kDeepest || 2 * n > kLanes || (m > 1 && job.C.row != n) ||
        (n - 1) * job.B.col >= kLanes) {
      return std::nullopt;
    }
    // One load of A for all terms is worth a few empty lanes.
    const PackedRows once(job, m, n, /*loads_once=*/true),
        often(job, m, n, /*loads_once=*/false);
    PackedRows best = 4 * once.held() >= 3 * often.held() ? once : often;
    if (best.held() < 2) {
      return std::nullopt;
    }
    best.finish(job, fuses);
    return best;
  }

  void operator()(const TileJob<T>& job) const {
    const int64_t groups = job.count / matrices_, rest = job.count % matrices_;
    if (order_ != Order::ByRows) {
      return along_batch(job, groups + (rest > 0), rest > 0 ? rest : matrices_);
    }
    if (groups > 0) {
      along_rows(job, 0, groups, matrices_);
    }
    if (rest > 0) {
      along_rows(job, job.count - rest, 1, rest);
    }
  }

 private:
  static constexpr int kLanes = kEntries<T>, kWords = sizeof(T) / 4;
  static constexpr int kDeepest = 8;
  using P = Piece<T, kLanes>;
  using Reg = typename P::Reg;
  using Sources = Vector<int32_t, 16>;

  // The steps that share one operand go down the rows, or along the batch if
  // all matrices have the same A or B.
  enum class Order { ByRows, SharingA, SharingB };

  struct Operand {
    const T* data;
    // For every four bytes of a register, their source in a loaded one.
    const int32_t* sources;
    // The distances from one term, step and round to the next.
    int64_t term, step, round;
    WordMask mask, last_mask;
  };

  // In each round, `fixed` is permuted once, and `moving` at every step. A step
  // stores one register.
  struct Walk {
    Operand fixed, moving;
    T* result;
    int64_t result_step, result_round;
    WordMask result_mask, last_result_mask;
    int64_t steps, rounds;
  };

  using Loop = void (*)(const Walk&, const TileJob<T>&);

  PackedRows(const TileJob<T>& job, int64_t m, int64_t n, bool loads_once)
      : m_(m), n_(n), loads_A_once_(loads_once) {
    // How many of `most` stretches, which start `stride` apart, fit a register.
    const auto fitting = [](int64_t most, int64_t length, int64_t stride) {
      int64_t count = 0;
      while (count < most && count * stride + length <= kLanes) {
        ++count;
      }
      return count;
    };
    rows_ = fitting(fitting(m, n, n), span_of_A(job, 1, 1), job.A.row);
    if (rows_ == m && job.C.next == m * n) {
      matrices_ = fitting(kLanes, m * n, m * n);
      matrices_ = fitting(matrices_, span_of_A(job, 1, m), job.A.next);
      matrices_ = fitting(matrices_, span_of_B(job, 1), job.B.next);
    }
  }

  int64_t held() const {
    return matrices_ * rows_;
  }

  // The entries that one load covers.
  int64_t span_of_A(const TileJob<T>& job, int64_t matrices, int64_t rows)
      const {
    return (matrices - 1) * job.A.next + (rows - 1) * job.A.row +
        (loads_A_once_ ? (job.depth - 1) * job.A.col : 0) + 1;
  }
  int64_t span_of_B(const TileJob<T>& job, int64_t matrices) const {
    return (matrices - 1) * job.B.next + (n_ - 1) * job.B.col +
        (loads_B_once_ ? (job.depth - 1) * job.B.row : 0) + 1;
  }

  void finish(const TileJob<T>& job, bool fuses) {
    if (rows_ == m_ && job.A.next == 0) {
      order_ = Order::SharingA;
      loads_A_once_ = false;
      loads_B_once_ =
          span_of_B(job, matrices_) + (job.depth - 1) * job.B.row <= kLanes;
    } else if (rows_ == m_ && job.B.next == 0) {
      order_ = Order::SharingB;
    }
    loop_ = loop_for(fuses, loads_A_once_ || loads_B_once_, job.depth);
    // Spare lanes repeat the first, since stray bits could be slow subnormals.
    for (int word = 0; word < 16; ++word) {
      in_A_[word] = in_B_[word] = word % kWords;
    }
    int word = 0;
    for (int64_t matrix = 0; matrix < matrices_; ++matrix) {
      for (int64_t i = 0; i < rows_; ++i) {
        for (int64_t j = 0; j < n_; ++j) {
          for (int part = 0; part < kWords; ++part, ++word) {
            in_A_[word] += (matrix * job.A.next + i * job.A.row) * kWords;
            in_B_[word] += (matrix * job.B.next + j * job.B.col) * kWords;
          }
        }
      }
    }
  }

  // Each round takes one group of `matrices` matrices, from matrix `first` on.
  void along_rows(
      const TileJob<T>& job,
      int64_t first,
      int64_t rounds,
      int64_t matrices) const {
    const int64_t steps = (m_ - 1) / rows_ + 1, last = m_ - (steps - 1) * rows_;
    const WordMask of_B = first_entries<T>(span_of_B(job, matrices));
    const Operand A{
        job.A.data + first * job.A.next,
        in_A_,
        job.A.col,
        rows_ * job.A.row,
        matrices * job.A.next,
        first_entries<T>(span_of_A(job, matrices, rows_)),
        first_entries<T>(span_of_A(job, matrices, last))};
    const Operand B{
        job.B.data + first * job.B.next,
        in_B_,
        job.B.row,
        0,
        matrices * job.B.next,
        of_B,
        of_B};
    loop_(
        {B,
         A,
         job.C.data + first * job.C.next,
         rows_ * n_,
         matrices * job.C.next,
         first_entries<T>(matrices * rows_ * n_),
         first_entries<T>(matrices * last * n_),
         steps,
         rounds},
        job);
  }

  // Each step takes one group of matrices, of which the last has `last`.
  void along_batch(const TileJob<T>& job, int64_t steps, int64_t last) const {
    const Operand A{
        job.A.data,
        in_A_,
        job.A.col,
        matrices_ * job.A.next,
        0,
        first_entries<T>(span_of_A(job, matrices_, m_)),
        first_entries<T>(span_of_A(job, last, m_))};
    const Operand B{
        job.B.data,
        in_B_,
        job.B.row,
        matrices_ * job.B.next,
        0,
        first_entries<T>(span_of_B(job, matrices_)),
        first_entries<T>(span_of_B(job, last))};
    const bool shares_A = order_ == Order::SharingA;
    loop_(
        {shares_A ? A : B,
         shares_A ? B : A,
         job.C.data,
         matrices_ * job.C.next,
         0,
         first_entries<T>(matrices_ * m_ * n_),
         first_entries<T>(last * m_ * n_),
         steps,
         /*rounds=*/1},
        job);
  }

  static C10_ALWAYS_INLINE Reg permute(Reg x, Sources sources) {
    return (Reg)_mm512_permutexvar_ps((__m512i)sources, (__m512)x);
  }

  // With LoadsOnce, one load of the moving operand serves all terms.
  template <bool Fuses, bool LoadsOnce, int Depth>
  __attribute__((flatten)) static void multiply(
      const Walk& shared_walk,
      const TileJob<T>& job) {
    using Factors = Multiplicand<T, Reg, Fuses>;
    const Walk walk = shared_walk;
    const Operand &fixed = walk.fixed, &moving = walk.moving;
    const T beta = job.beta, alpha = job.alpha;
    const bool is_plain = job.is_plain();
    Sources in_fixed, in_moving[Depth];
    std::memcpy(&in_fixed, fixed.sources, sizeof(Sources));
    std::memcpy(&in_moving[0], moving.sources, sizeof(Sources));
    BATCHED_UNROLL
    for (int k = 1; k < Depth; ++k) {
      in_moving[k] = in_moving[k - 1] +
          static_cast<int32_t>(LoadsOnce ? moving.term * kWords : 0);
    }
    for (int64_t round = 0; round < walk.rounds; ++round) {
      const T* const x = fixed.data + round * fixed.round;
      Reg factors[Depth];
      BATCHED_UNROLL
      for (int k = 0; k < Depth; ++k) {
        factors[k] = permute(P::load(x + k * fixed.term, fixed.mask), in_fixed);
      }
      const T* y = moving.data + round * moving.round;
      T* c = walk.result + round * walk.result_round;
      const auto step = [&](WordMask of_y, WordMask of_c) {
        Reg sum{}, loaded{};
        BATCHED_UNROLL
        for (int k = 0; k < Depth; ++k) {
          if (k == 0 || !LoadsOnce) {
            loaded = P::load(y + k * moving.term, of_y);
          }
          sum = Factors(factors[k]).add_to(sum, permute(loaded, in_moving[k]));
        }
        if (C10_UNLIKELY(!is_plain)) {
          const auto old = [&] { return P::load(c, of_c); };
          sum = Factors::combine(beta, old, alpha, sum);
        }
        P::store(c, sum, of_c);
      };
      for (int64_t left = walk.steps; left > 1; --left) {
        step(moving.mask, walk.result_mask);
        y += moving.step;
        c += walk.result_step;
      }
      step(moving.last_mask, walk.last_result_mask);
    }
  }

  template <bool Fuses, bool LoadsOnce, int... I>
  static constexpr std::array<Loop, kDeepest> by_depth(
      std::integer_sequence<int, I...>) {
    return {&multiply<Fuses, LoadsOnce, I + 1>...};
  }

  static Loop loop_for(bool fuses, bool loads_once, int64_t depth) {
    constexpr auto kDepths = std::make_integer_sequence<int, kDeepest>{};
    static constexpr std::array<Loop, kDeepest> kLoops[2][2] = {
        {by_depth<false, false>(kDepths), by_depth<false, true>(kDepths)},
        {by_depth<true, false>(kDepths), by_depth<true, true>(kDepths)}};
    return kLoops[fuses][loads_once][depth - 1];
  }

  int64_t m_, n_;
  bool loads_A_once_, loads_B_once_ = false;
  Order order_ = Order::ByRows;
  // What one register of the result holds.
  int64_t matrices_ = 1, rows_;
  int32_t in_A_[16] = {}, in_B_[16] = {};
  Loop loop_ = nullptr;
};

#else

// Without masks, the loads and stores would cost more than packing saves.
template <typename T>
struct PackedRows {
  static std::optional<PackedRows>
  plan(const TileJob<T>&, int64_t, int64_t, bool) {
    return std::nullopt;
  }

  void operator()(const TileJob<T>&) const {}
};

#endif

} // namespace CPU_CAPABILITY
} // namespace at::native::batched
