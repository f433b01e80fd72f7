#pragma once

#include <ATen/native/cpu/linalg_batched/Simd.h>
#include <ATen/native/linalg_batched/MatrixBatch.h>
#include <ATen/native/linalg_batched/algorithms/Matrix.h>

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
    choose_moves();
  }

  const MatrixBatch& batch() const {
    return batch_;
  }

  // `column` shifts the matrices by that many columns.
  C10_ALWAYS_INLINE void load(Group group, Reg* to, int64_t column = 0) const {
    load_[group.count == W](*this, group, to, column);
  }

  C10_ALWAYS_INLINE void store(Group group, const Reg* from, int64_t column = 0)
      const {
    store_[group.count == W](*this, group, from, column);
  }

 private:
  // Slots count bytes, which saves a shift for each vector.
  using Slot = uint32_t;

  // These two are defined in Moves.h.
  struct Moves;
  void choose_moves();

  MatrixBatch batch_;
  int32_t parts_;
  // These count numbers of type T.
  int64_t lines_, length_, line_stride_, step_;
  std::array<int64_t, W> even_lanes_;
  c10::SmallVector<Slot, 256> slots_;
  // The first of each pair serves a partial group, and the second a full one.
  void (*load_[2])(const RawTransfer&, Group, Reg*, int64_t);
  void (*store_[2])(const RawTransfer&, Group, const Reg*, int64_t);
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

  const MatrixBatch& batch() const {
    return raw_.batch();
  }
  void load(Group group, E* to, int64_t column = 0) const {
    raw_.load(group, reinterpret_cast<Reg*>(to), column);
  }
  void store(Group group, const E* from, int64_t column = 0) const {
    raw_.store(group, reinterpret_cast<const Reg*>(from), column);
  }

 private:
  RawTransfer<typename V::value_type, V::kLanes> raw_;
};

// Any number of right-hand sides go through scratch memory a panel at a time.
constexpr int64_t kPanel = 16;

// Calls f(j, panel) for the panels of `cols` columns, all in `scratch`.
template <typename E, typename F>
C10_ALWAYS_INLINE void
for_each_panel(int64_t cols, Matrix<E> scratch, const F& f) {
  for (int64_t j = 0; j < cols; j += kPanel) {
    f(j, scratch.top_left(scratch.rows, std::min(kPanel, cols - j)));
  }
}

template <typename E>
class PanelTransfer {
 public:
  // `rows` is the height of the scratch matrix.
  PanelTransfer(const MatrixBatch& batch, int64_t rows)
      : full_(
            batch.first_columns(batch.cols < kPanel ? 0 : kPanel),
            ColumnMajorSlots{scratch_ld(rows)}),
        last_(
            batch.first_columns(batch.cols % kPanel),
            ColumnMajorSlots{scratch_ld(rows)}) {}

  void load(Group group, int64_t j, Matrix<E> panel) const {
    (panel.cols == kPanel ? full_ : last_).load(group, panel.data, j);
  }
  void store(Group group, int64_t j, Matrix<E> panel) const {
    (panel.cols == kPanel ? full_ : last_).store(group, panel.data, j);
  }

 private:
  Transfer<E> full_, last_;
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
