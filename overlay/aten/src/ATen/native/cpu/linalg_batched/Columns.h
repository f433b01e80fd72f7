#pragma once

#include <ATen/native/cpu/linalg_batched/Launch.h>
#include <ATen/native/linalg_batched/algorithms/Cancellation.h>

#include <cstring>

// Note [Columns in vectors]
// A kernel that works on one matrix at a time keeps it in a Matrix<E> whose
// entries each hold kLanes neighbouring rows of a column. Its `rows` thus
// counts vectors. The last vector of a column is filled up with zeros. Rows
// that a step must leave alone are masked, or multiplied by zeros.

namespace at::native::batched {
inline namespace CPU_CAPABILITY {

// The plain number that one lane of an entry holds.
template <typename E, typename T = typename real_t<E>::value_type>
using number_t = std::conditional_t<is_complex_v<E>, Complex<T>, T>;

// The columns of the first matrix, as a batch. A transfer's shift by columns
// then counts elements, and so reaches the other matrices.
inline MatrixBatch columns_as_batch(MatrixBatch batch) {
  batch.dims = {{batch.cols, batch.col_stride}};
  batch.count = std::exchange(batch.cols, 1);
  batch.col_stride = 1;
  return batch;
}

// The numbers of the rows that a column's vector holds.
template <typename V>
C10_ALWAYS_INLINE V row_numbers(int64_t vector) {
  alignas(V) static constexpr typename V::value_type kFirst[] = {
      0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  V first;
  std::memcpy(&first.reg, kFirst, sizeof(V));
  return first + V(vector * V::kLanes);
}

template <typename E>
C10_ALWAYS_INLINE number_t<E> number_at(const E* column, size_t row) {
  if constexpr (is_complex_v<E>) {
    const E& x = column[row / real_t<E>::kLanes];
    const size_t lane = row % real_t<E>::kLanes;
    return {number_at(&x.re, lane), number_at(&x.im, lane)};
  } else {
    return reinterpret_cast<const number_t<E>*>(column)[row];
  }
}

template <typename E>
C10_ALWAYS_INLINE void set_number(E* column, size_t row, number_t<E> number) {
  if constexpr (is_complex_v<E>) {
    E& x = column[row / real_t<E>::kLanes];
    set_number(&x.re, row % real_t<E>::kLanes, number.re);
    set_number(&x.im, row % real_t<E>::kLanes, number.im);
  } else {
    reinterpret_cast<number_t<E>*>(column)[row] = number;
  }
}

// A real matrix, seen as plain numbers.
template <typename T>
C10_ALWAYS_INLINE Matrix<T> numbers_of(Matrix<Simd<T>> A, int64_t rows) {
  return {reinterpret_cast<T*>(A.data), rows, A.cols, A.ld * Simd<T>::kLanes};
}

// Sets a column to that of the identity.
template <typename E>
void set_unit_vector(E* column, int64_t vectors, int64_t row) {
  using V = real_t<E>;
  const int64_t own = row / V::kLanes;
  std::fill_n(column, vectors, E(V(0)));
  column[own] = E(select(row_numbers<V>(own) == V(row), V(1), V(0)));
}

// Combines all lanes, half of them with the other half at each step.
template <typename T, int N, typename F>
C10_ALWAYS_INLINE T fold_lanes(Vector<T, N> x, const F& combine) {
  if constexpr (N == 2) {
    return combine(T(x[0]), T(x[1]));
  } else {
    Vector<T, N / 2> halves[2];
    std::memcpy(halves, &x, sizeof(x));
    return fold_lanes<T, N / 2>(combine(halves[0], halves[1]), combine);
  }
}

template <typename E>
C10_ALWAYS_INLINE number_t<E> sum_of_lanes(E x) {
  if constexpr (is_complex_v<E>) {
    return {sum_of_lanes(x.re), sum_of_lanes(x.im)};
  } else {
    return fold_lanes<number_t<E>, E::kLanes>(x.reg, std::plus<>());
  }
}

template <typename T>
C10_ALWAYS_INLINE T largest_lane(Simd<T> x) {
  return fold_lanes<T, Simd<T>::kLanes>(
      x.reg, [](auto a, auto b) { return a > b ? a : b; });
}

// The size of the largest real or imaginary part, or NaN if one is not finite.
template <typename E>
auto largest_part(Matrix<E> A) {
  using V = real_t<E>;
  V largest[2] = {V(0), V(0)}, poison[2] = {V(0), V(0)};
  for (int64_t j = 0; j < A.cols; ++j) {
    const V* const x = reinterpret_cast<const V*>(A.column(j));
    const int64_t count = is_complex_v<E> ? 2 * A.rows : A.rows;
    for_each_tile<2>(0, count, [&](int64_t i, auto height) {
      BATCHED_UNROLL
      for (int t = 0; t < decltype(height)::value; ++t) {
        largest[t] = larger(abs1(x[i + t]), largest[t]);
        poison[t] = fmadd(x[i + t], V(0), poison[t]);
      }
    });
  }
  return largest_lane(larger(largest[0], largest[1])) +
      sum_of_lanes(poison[0] + poison[1]);
}

// Divides A by the power of two that brings its largest part between two
// others with the least change, and returns that scale. A matrix that is not
// finite stays as it is, and has the scale NaN.
template <typename E, typename T = typename real_t<E>::value_type>
T bring_into_range(Matrix<E> A, T lowest, T highest) {
  const T part = largest_part(A);
  if (std::isnan(part)) {
    return part;
  }
  const T largest = std::max(binade(part), Precision<T>::kMin);
  const T scale = scale_into_range(largest, lowest, highest);
  for (int64_t j = 0; j < A.cols && scale != 1; ++j) {
    scale_column(A, j, real_t<E>(1 / scale));
  }
  return scale;
}

// For Rounded see Note [Exact cancellation]. FromZero does not read C, and so
// lets a C of up to four columns lie on X. Summed adds up the terms before it
// takes them from C, which rounds less if C is the larger.
enum class Products { Fused, Rounded, FromZero, Summed };

// C := C - X S, where S holds plain numbers. The terms are subtracted one by
// one, in order.
template <Products Kind = Products::Fused, typename E>
C10_NOINLINE void
subtract_product(Matrix<E> C, Matrix<E> X, Vectors<number_t<E>> S) {
  constexpr int kHeight = is_complex_v<E> ? 1 : isa::kBytes == 64 ? 3 : 2;
  for_each_tile<kHeight>(0, C.rows, [&](int64_t i, auto height) {
    for_each_tile<4>(0, C.cols, [&](int64_t j, auto width) {
      constexpr int Height = decltype(height)::value,
                    Count = Height * decltype(width)::value;
      E sum[Count];
      BATCHED_UNROLL
      for (int t = 0; t < Count; ++t) {
        sum[t] = Kind == Products::FromZero || Kind == Products::Summed
            ? E(real_t<E>(0))
            : C(i + t % Height, j + t / Height);
      }
      const E* x = &X(i, 0);
      const number_t<E>* s = &S(0, j);
      for (int64_t k = 0; k < S.size; ++k, x += X.ld, s += S.step) {
        BATCHED_UNROLL
        for (int t = 0; t < Count; ++t) {
          const E factor = in_every_lane<E>(s[t / Height * S.apart]);
          sum[t] = Kind == Products::Rounded
              ? sum[t] - rounded_product(x[t % Height], factor)
              : fnmadd(x[t % Height], factor, sum[t]);
        }
      }
      BATCHED_UNROLL
      for (int t = 0; t < Count; ++t) {
        E& c = C(i + t % Height, j + t / Height);
        c = Kind == Products::Summed ? c + sum[t] : sum[t];
      }
    });
  });
}

// Moves one matrix of a batch at a time, to and from scratch memory that
// add_to() has laid out.
template <typename E>
class ColumnTransfer {
  using V = real_t<E>;
  static constexpr int64_t kLanes = V::kLanes;

 public:
  explicit ColumnTransfer(const MatrixBatch& batch)
      : batch_(batch),
        vectors_(at::divup(batch.rows, kLanes)),
        copies_(!is_complex_v<E> && batch.row_stride == 1),
        rows_(
            columns_as_batch(batch.transposed()),
            [ld = scratch_ld(vectors_)](int64_t j, int64_t) {
              return j * ld;
            }) {}

  Region add_to(ScratchLayout& layout) const {
    return layout.add(vectors_, batch_.cols);
  }

  C10_NOINLINE void load(int64_t index, Matrix<E> to) const {
    const int64_t offset = batch_.offset(index), last = vectors_ - 1;
    for (int64_t j = 0; copies_ && j < to.cols; ++j) {
      to(last, j) = E(V(0));
      std::memcpy(numbers(to, j), column(offset, j), column_bytes());
    }
    if (copies_) {
      return;
    }
    for_each_group(0, batch_.rows, to.data, 1, [&](Group group, E* x) {
      rows_.load(group, x, offset);
    });
    const auto inside = V(batch_.rows) > row_numbers<V>(last);
    for (int64_t j = 0; j < to.cols; ++j) {
      to(last, j) = select(inside, to(last, j), E(V(0)));
    }
  }

  // `first` shifts the matrix by that many columns. What fills up the last
  // vectors is overwritten.
  C10_NOINLINE void store(int64_t index, Matrix<E> from, int64_t first = 0)
      const {
    const int64_t offset = batch_.offset(index) + first * batch_.col_stride;
    const int64_t last = vectors_ - 1;
    const auto inside = V(batch_.rows) > row_numbers<V>(last);
    for (int64_t j = 0; j < from.cols; ++j) {
      if (copies_) {
        std::memcpy(column(offset, j), numbers(from, j), column_bytes());
      } else {
        // The spare lanes of a group have to repeat its last row.
        const auto bottom = number_at(from.column(j), batch_.rows - 1);
        from(last, j) = select(inside, from(last, j), in_every_lane<E>(bottom));
      }
    }
    if (!copies_) {
      for_each_group(0, batch_.rows, from.data, 1, [&](Group group, E* x) {
        rows_.store(group, x, offset);
      });
    }
  }

 private:
  static void* numbers(Matrix<E> A, int64_t j) {
    return A.column(j);
  }
  number_t<E>* column(int64_t offset, int64_t j) const {
    return static_cast<number_t<E>*>(batch_.data) + offset +
        j * batch_.col_stride;
  }
  size_t column_bytes() const {
    return batch_.rows * sizeof(number_t<E>);
  }

  MatrixBatch batch_;
  int64_t vectors_;
  bool copies_;
  Transfer<E> rows_;
};

// Calls body(index, scratch) for each index below `count`, over threads. `cost`
// is roughly how many operations on vectors one call takes.
template <typename E, typename Body>
void for_each_with_scratch(
    int64_t count,
    const ScratchLayout& layout,
    int64_t cost,
    const Body& body) {
  // The scratch memory holds a few matrices, of which the op's own kernel
  // copies at least one.
  constexpr int64_t kOverhead = 200, kMostMatrices = 3;
  const int64_t copied = layout.size * real_t<E>::kLanes / kMostMatrices;
  const Workload work{
      count,
      (is_complex_v<E> ? 1.0 : 0.3) * (cost + kOverhead),
      /*gain=*/2,
      threads_for_elements(count * copied)};
  share_out(work, [&](int64_t begin, int64_t end) {
    const auto scratch =
        c10::GetDefaultCPUAllocator()->allocate(layout.size * sizeof(E));
    for (int64_t index = begin; index < end; ++index) {
      body(index, static_cast<E*>(scratch.get()));
    }
  });
}

} // namespace CPU_CAPABILITY
} // namespace at::native::batched
