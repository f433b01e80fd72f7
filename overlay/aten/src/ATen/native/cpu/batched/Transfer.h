#pragma once

#include <ATen/native/MatrixBatch.h>
#include <ATen/native/batched/Matrix.h>
#include <ATen/native/cpu/batched/Simd.h>
#include <ATen/native/cpu/batched/Transpose.h>

#include <algorithm>
#include <array>

namespace at::native::batched {
inline namespace CPU_CAPABILITY {

// The matrices [first, first + count) of a batch, one to a lane. The spare
// lanes of the last group repeat its last matrix. They thus read and write only
// that matrix, with the same values, and every group runs the same
// instructions.
struct Group {
  int64_t first, count;
};

// Moves groups of matrices between a tensor of T (or of complex T) and vectors
// of W lanes. Each element has a slot: its index among those vectors.
template <typename T, int W>
class RawTransfer {
 public:
  using Reg = Vector<T, W>;

  template <typename SlotOf>
  RawTransfer(const MatrixBatch& batch, const SlotOf& slot_of)
      : batch_(batch), parts_(isComplexType(batch.dtype) ? 2 : 1) {
    // Walk memory in order, as lines of elements that lie `step` apart.
    const bool by_rows = batch.rows == 1 ||
        (batch.cols > 1 && batch.col_stride < batch.row_stride);
    const MatrixBatch view = batch.transposed(by_rows);
    slots_.resize_for_overwrite(view.rows * view.cols * parts_);
    Slot* slot = slots_.data();
    for (int64_t j = 0; j < view.cols; ++j) {
      for (int64_t i = 0; i < view.rows; ++i, slot += parts_) {
        slot[0] = static_cast<Slot>(
            (by_rows ? slot_of(j, i) : slot_of(i, j)) * parts_ * sizeof(Reg));
        slot[parts_ - 1] =
            static_cast<Slot>(slot[0] + (parts_ - 1) * sizeof(Reg));
      }
    }
    const int64_t step = view.rows == 1 ? 1 : view.row_stride;
    const bool one_line = view.col_stride == view.rows * step;
    lines_ = one_line ? 1 : view.cols;
    length_ = (one_line ? view.rows * view.cols : view.rows) * parts_;
    line_stride_ = view.col_stride * parts_;
    step_ = step * parts_;
    for (int lane = 0; lane < W; ++lane) {
      even_lanes_[lane] = lane * batch.dims[0].stride * parts_;
    }
    load_ = move_for_full_groups<Reg>();
    store_ = move_for_full_groups<const Reg>();
  }

  // `column` shifts the matrices by that many columns.
  C10_ALWAYS_INLINE void load(Group group, Reg* to, int64_t column = 0) const {
    (this->*(group.count == W ? load_ : &RawTransfer::move_any<Reg>))(
        group, to, column);
  }

  C10_ALWAYS_INLINE void store(Group group, const Reg* from, int64_t column = 0)
      const {
    (this->*(group.count == W ? store_ : &RawTransfer::move_any<const Reg>))(
        group, from, column);
  }

 private:
  static constexpr int kShortRun = std::min(W, 4);

  // In bytes, which saves a shift for each vector.
  using Slot = uint32_t;

  template <typename R>
  static C10_ALWAYS_INLINE R& at_slot(R* regs, Slot slot) {
    using Byte = std::conditional_t<std::is_const_v<R>, const char, char>;
    return *reinterpret_cast<R*>(reinterpret_cast<Byte*>(regs) + slot);
  }

  // The move_ functions store if R is const, and load if it is not.
  template <typename R>
  using Move = void (RawTransfer::*)(Group, R*, int64_t) const;

  template <typename R>
  Move<R> move_for_full_groups() const {
    if (batch_.dims.size() > 1 || lines_ > 1 || step_ != parts_) {
      return &RawTransfer::move_any<R>;
    }
    switch (even_lanes_[1] == length_ ? length_ : 0) {
      case 1:
        return &RawTransfer::move_packed<1, R>;
      case 2:
        return &RawTransfer::move_packed<2, R>;
      case 3:
        return &RawTransfer::move_packed<3, R>;
      case 4:
        return &RawTransfer::move_packed<4, R>;
      default:
        return length_ < kShortRun ? &RawTransfer::move_any<R>
                                   : &RawTransfer::move_dense<R>;
    }
  }

  T* first_matrix(int64_t column) const {
    return static_cast<T*>(batch_.data) + column * batch_.col_stride * parts_;
  }

  template <int Run, typename R>
  void move_packed(Group group, R* regs, int64_t column) const {
    T* const base = first_matrix(column) + group.first * Run;
    Reg run[Run];
    if constexpr (std::is_const_v<R>) {
      from_slots(regs, slots_.data(), run);
      Transpose<T, W>::store_packed(base, run);
    } else {
      Transpose<T, W>::load_packed(base, run);
      to_slots(run, slots_.data(), regs);
    }
  }

  // For matrices that are one line each, and evenly spaced.
  template <typename R>
  void move_dense(Group group, R* regs, int64_t column) const {
    const int64_t stride = even_lanes_[1];
    move_line(
        first_matrix(column) + group.first * stride,
        stride,
        slots_.data(),
        regs);
  }

  template <typename R>
  C10_NOINLINE void move_any(Group group, R* regs, int64_t column) const {
    T* base = first_matrix(column);
    const int64_t* lanes = even_lanes_.data();
    std::array<int64_t, W> uneven_lanes;
    const bool even = group.count == W && in_one_dimension(group);
    if (even) {
      base += batch_.offset(group.first) * parts_;
    } else {
      locate(group, uneven_lanes);
      lanes = uneven_lanes.data();
    }

    const int64_t length = length_;
    const Slot* slots = slots_.data();
    for (int64_t line = 0; line < lines_; ++line, slots += length) {
      T* const start = base + line * line_stride_;
      if (step_ != parts_ || length < kShortRun) {
        const bool adjacent = even && lanes[1] == 1;
        for (int64_t e = 0; e < length; ++e) {
          const int64_t at =
              parts_ == 1 ? e * step_ : (e >> 1) * step_ + (e & 1);
          move_one(start + at, lanes, adjacent, at_slot(regs, slots[e]));
        }
      } else {
        move_line(start, lanes, slots, regs);
      }
    }
  }

  // A last run overlaps the one before it, and so never leaves the line.
  template <typename Lanes, typename R>
  C10_ALWAYS_INLINE void
  move_line(T* start, Lanes lanes, const Slot* slots, R* regs) const {
    const int64_t length = length_;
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

  bool in_one_dimension(Group group) const {
    const int64_t size = batch_.dims[0].size;
    return batch_.dims.size() == 1 || group.first % size + group.count <= size;
  }

  C10_NOINLINE void locate(Group group, std::array<int64_t, W>& lanes) const {
    for (int lane = 0; lane < W; ++lane) {
      lanes[lane] = lane < group.count
          ? batch_.offset(group.first + lane) * parts_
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

  template <typename R>
  static C10_ALWAYS_INLINE void
  move_one(T* at, const int64_t* lanes, bool adjacent, R& reg) {
    if constexpr (std::is_const_v<R>) {
      if (adjacent) {
        std::memcpy(at, &reg, sizeof(reg));
        return;
      }
      T values[W];
      std::memcpy(values, &reg, sizeof(reg));
      BATCHED_UNROLL
      for (int lane = 0; lane < W; ++lane) {
        at[lanes[lane]] = values[lane];
      }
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

  MatrixBatch batch_;
  int32_t parts_;
  // Counted in T.
  int64_t lines_, length_, line_stride_, step_;
  std::array<int64_t, W> even_lanes_;
  c10::SmallVector<Slot, 256> slots_;
  Move<Reg> load_;
  Move<const Reg> store_;
};

// The leading dimension of a matrix in scratch memory. It is odd, so that the
// entries of a row spread over the cache's sets.
constexpr int64_t scratch_ld(int64_t rows) {
  return rows | 1;
}

struct ColumnMajorSlots {
  int64_t ld;

  int64_t operator()(int64_t i, int64_t j) const {
    return i + j * ld;
  }
};

// Moves a tensor's entries to and from scratch memory.
template <typename E>
class Transfer {
  using V = real_t<E>;
  using Reg = typename V::Reg;

 public:
  template <typename SlotOf>
  Transfer(const MatrixBatch& batch, const SlotOf& slot_of)
      : raw_(batch, slot_of) {}
  explicit Transfer(const MatrixBatch& batch)
      : raw_(batch, ColumnMajorSlots{scratch_ld(batch.rows)}) {}

  void load(Group group, E* to, int64_t column = 0) const {
    raw_.load(group, reinterpret_cast<Reg*>(to), column);
  }
  void store(Group group, const E* from, int64_t column = 0) const {
    raw_.store(group, reinterpret_cast<const Reg*>(from), column);
  }

 private:
  RawTransfer<typename V::value_type, V::kLanes> raw_;
};

// Moves a column of at most MaxRows int32 values, such as pivots, to and from
// lanes of type V.
template <typename V, int MaxRows>
class IndexTransfer {
  using Ints = Vector<int32_t, V::kLanes>;

 public:
  explicit IndexTransfer(const MatrixBatch& batch)
      : raw_(batch, ColumnMajorSlots{0}), rows_(batch.rows) {}

  void load(Group group, V* to) const {
    Ints ints[MaxRows];
    raw_.load(group, ints);
    for (int64_t i = 0; i < rows_; ++i) {
      to[i] = __builtin_convertvector(ints[i], typename V::Reg);
    }
  }
  void store(Group group, const V* from) const {
    Ints ints[MaxRows];
    for (int64_t i = 0; i < rows_; ++i) {
      ints[i] = __builtin_convertvector(from[i].reg, Ints);
    }
    raw_.store(group, ints);
  }

 private:
  RawTransfer<int32_t, V::kLanes> raw_;
  int64_t rows_;
};

} // namespace CPU_CAPABILITY
} // namespace at::native::batched
