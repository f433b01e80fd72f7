#pragma once

#include <ATen/native/cpu/linalg_batched/Transfer.h>
#include <ATen/native/cpu/linalg_batched/Transpose.h>

// The transposes behind Transfer.h. Kernels leave them to Transfer.cpp, which
// compiles them once. Code outside the library includes this file.

namespace at::native::batched {
inline namespace CPU_CAPABILITY {

// The move_ functions store if R is const, and load if it is not.
template <typename T, int W>
struct RawTransfer<T, W>::Moves {
  static constexpr int kShortRun = std::min(W, 4);
  // Longer matrices move faster in whole vectors only with AVX-512's shuffles.
  static constexpr int kLongestPacked = sizeof(Reg) == 64 ? 12 : 4;

  template <typename R>
  using Move = void (*)(const RawTransfer&, Group, R*, int64_t);

  template <typename R>
  static C10_ALWAYS_INLINE R& at_slot(R* regs, Slot slot) {
    using Byte = std::conditional_t<std::is_const_v<R>, const char, char>;
    return *reinterpret_cast<R*>(reinterpret_cast<Byte*>(regs) + slot);
  }

  template <typename R>
  static Move<R> for_full_groups(const RawTransfer& t) {
    if (t.batch_.dims.size() == 1 && t.even_lanes_[1] == 1 && t.lines_ == 1 &&
        t.length_ > 1) {
      return &move_interleaved<R>;
    }
    if (t.batch_.dims.size() > 1 || t.lines_ > 1 || t.step_ != t.parts_) {
      return &move_any<R>;
    }
    if (t.even_lanes_[1] == t.length_ && 0 < t.length_ &&
        t.length_ <= kLongestPacked) {
      return packed<R>(
          t.length_, std::make_integer_sequence<int, kLongestPacked>{});
    }
    return t.length_ < kShortRun ? &move_any<R> : &move_dense<R>;
  }

  template <typename R, int... I>
  static Move<R> packed(int64_t length, std::integer_sequence<int, I...>) {
    static constexpr Move<R> kByLength[] = {&move_packed<I + 1, R>...};
    return kByLength[length - 1];
  }

  static T* first_matrix(const RawTransfer& t, int64_t column) {
    return static_cast<T*>(t.batch_.data) +
        column * t.batch_.col_stride * t.parts_;
  }

  template <int Run, typename R>
  static void
  move_packed(const RawTransfer& t, Group group, R* regs, int64_t column) {
    T* const base = first_matrix(t, column) + group.first * Run;
    Reg run[Run];
    if constexpr (std::is_const_v<R>) {
      from_slots(regs, t.slots_.data(), run);
      Transpose<T, W>::store_packed(base, run);
    } else {
      Transpose<T, W>::load_packed(base, run);
      to_slots(run, t.slots_.data(), regs);
    }
  }

  // For lines whose neighbours in the batch are their neighbours in memory, as
  // the columns of a row-major matrix are.
  template <typename R>
  static void
  move_interleaved(const RawTransfer& t, Group group, R* regs, int64_t column) {
    T* const at = first_matrix(t, column) + group.first;
    const Slot* const slots = t.slots_.data();
    for (int64_t e = 0, end = t.length_, step = t.step_; e < end; ++e) {
      move_one(at + e * step, nullptr, /*apart=*/1, at_slot(regs, slots[e]));
    }
  }

  // For matrices that are one line each, and evenly spaced.
  template <typename R>
  static void
  move_dense(const RawTransfer& t, Group group, R* regs, int64_t column) {
    const int64_t stride = t.even_lanes_[1];
    move_line(
        t,
        first_matrix(t, column) + group.first * stride,
        stride,
        t.slots_.data(),
        regs);
  }

  template <typename R>
  static C10_NOINLINE void
  move_any(const RawTransfer& t, Group group, R* regs, int64_t column) {
    T* base = first_matrix(t, column);
    const int64_t* lanes = t.even_lanes_.data();
    std::array<int64_t, W> uneven_lanes;
    const bool even = group.count == W && in_one_dimension(t, group);
    if (even) {
      base += t.batch_.offset(group.first) * t.parts_;
    } else {
      locate(t, group, uneven_lanes);
      lanes = uneven_lanes.data();
    }

    const int64_t length = t.length_;
    const Slot* slots = t.slots_.data();
    for (int64_t line = 0; line < t.lines_; ++line, slots += length) {
      T* const start = base + line * t.line_stride_;
      if (t.step_ != t.parts_ || length < kShortRun) {
        const int64_t apart = even ? lanes[1] : -1;
        for (int64_t e = 0; e < length; ++e) {
          const int64_t at =
              t.parts_ == 1 ? e * t.step_ : (e >> 1) * t.step_ + (e & 1);
          move_one(start + at, lanes, apart, at_slot(regs, slots[e]));
        }
      } else {
        move_line(t, start, lanes, slots, regs);
      }
    }
  }

  // A last run overlaps the one before it, and so never leaves the line.
  template <typename Lanes, typename R>
  static C10_ALWAYS_INLINE void move_line(
      const RawTransfer& t,
      T* start,
      Lanes lanes,
      const Slot* slots,
      R* regs) {
    const int64_t length = t.length_;
    int64_t e = 0;
    for (; length >= W && length - e > W / 2; e += W) {
      const int64_t at = std::min(e, length - W);
      move_run<W>(start + at, lanes, slots + at, regs);
    }
    for (; e < length; e += kShortRun) {
      const int64_t at = std::min(e, length - kShortRun);
      move_run<kShortRun>(start + at, lanes, slots + at, regs);
    }
  }

  static bool in_one_dimension(const RawTransfer& t, Group group) {
    const int64_t size = t.batch_.dims[0].size;
    return t.batch_.dims.size() == 1 ||
        group.first % size + group.count <= size;
  }

  static C10_NOINLINE void
  locate(const RawTransfer& t, Group group, std::array<int64_t, W>& lanes) {
    for (int lane = 0; lane < W; ++lane) {
      lanes[lane] = lane < group.count
          ? t.batch_.offset(group.first + lane) * t.parts_
          : lanes[lane - 1];
    }
  }

  template <int Run>
  static C10_ALWAYS_INLINE void
  from_slots(const Reg* regs, const Slot* slots, Reg (&run)[Run]) {
    BATCHED_UNROLL
    for (int e = 0; e < Run; ++e) {
      run[e] = at_slot(regs, slots[e]);
    }
  }

  template <int Run>
  static C10_ALWAYS_INLINE void
  to_slots(const Reg (&run)[Run], const Slot* slots, Reg* regs) {
    BATCHED_UNROLL
    for (int e = 0; e < Run; ++e) {
      at_slot(regs, slots[e]) = run[e];
    }
  }

  template <int Run, typename Lanes, typename R>
  static C10_ALWAYS_INLINE void
  move_run(T* at, Lanes lanes, const Slot* slots, R* regs) {
    Reg run[Run];
    if constexpr (std::is_const_v<R>) {
      from_slots(regs, slots, run);
      Transpose<T, W>::store(at, lanes, run);
    } else {
      Transpose<T, W>::load(at, lanes, run);
      to_slots(run, slots, regs);
    }
  }

  // `apart` is the distance between lanes, or -1 if that is uneven.
  template <typename R>
  static C10_ALWAYS_INLINE void
  move_one(T* at, const int64_t* lanes, int64_t apart, R& reg) {
    if constexpr (std::is_const_v<R>) {
      if (apart == 1) {
        std::memcpy(at, &reg, sizeof(reg));
        return;
      }
      T values[W];
      std::memcpy(values, &reg, sizeof(reg));
      BATCHED_UNROLL
      for (int lane = 0; lane < W; ++lane) {
        at[lanes[lane]] = values[lane];
      }
    } else if (apart == 1) {
      std::memcpy(&reg, at, sizeof(reg));
    } else if (apart == 0) {
      reg = *at - Reg{};
    } else {
      reg = gather(at, lanes, std::make_integer_sequence<int, W>{});
    }
  }

  template <int... lane>
  static C10_ALWAYS_INLINE Reg gather(
      const T* at,
      const int64_t* lanes,
      std::integer_sequence<int, lane...>) {
    return Reg{at[lanes[lane]]...};
  }
};

template <typename T, int W>
void RawTransfer<T, W>::choose_moves() {
  load_[0] = &Moves::template move_any<Reg>;
  load_[1] = Moves::template for_full_groups<Reg>(*this);
  store_[0] = &Moves::template move_any<const Reg>;
  store_[1] = Moves::template for_full_groups<const Reg>(*this);
}

} // namespace CPU_CAPABILITY
} // namespace at::native::batched
