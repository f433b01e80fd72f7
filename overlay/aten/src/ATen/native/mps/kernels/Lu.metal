#include <metal_stdlib>
using namespace metal;

// See Note [LU on MPS] in Lu.mm, which declares the same three argument
// structs.

namespace lu {

struct Panel {
  uint rows, cols;
  uint begin, end;
  uint pivot;
};

struct Sweep {
  uint rows, cols;
  uint begin, end;
  uint transposed, upper;
};

struct BatchDim {
  uint size, stride;
};

constant constexpr uint kMaxThreads = 256;

template <typename T>
struct Matrix {
  device T* data;
  long row_stride, col_stride;

  device T& at(uint row, uint col) const {
    return data[row * row_stride + col * col_stride];
  }
};

template <typename T>
inline Matrix<T> matrix_of(device T* batch, uint index, long rows, long cols) {
  return {batch + index * rows * cols, 1, rows};
}

template <typename T>
inline Matrix<T> transposed(Matrix<T> A) {
  return {A.data, A.col_stride, A.row_stride};
}

template <typename T>
inline Matrix<T> upside_down(Matrix<T> A, uint rows) {
  return {A.data + (rows - 1) * A.row_stride, -A.row_stride, A.col_stride};
}

inline uint broadcast_index(uint index, constant BatchDim* dims) {
  uint result = 0;
  for (uint d = 0; index > 0; ++d) {
    result += index % dims[d].size * dims[d].stride;
    index /= dims[d].size;
  }
  return result;
}

// A sweep sees an upper triangular system in reverse, where it is a lower one.
inline Matrix<const float>
triangle_of(device const float* LU, uint index, constant Sweep& sweep) {
  const uint n = sweep.rows;
  auto T = matrix_of(LU, index, n, n);
  if (sweep.transposed) {
    T = transposed(T);
  }
  if (sweep.upper) {
    T = transposed(upside_down(transposed(upside_down(T, n)), n));
  }
  return T;
}

inline Matrix<float>
unknowns_of(device float* B, uint index, constant Sweep& sweep) {
  auto X = matrix_of(B, index, sweep.rows, sweep.cols);
  if (sweep.upper) {
    X = upside_down(X, sweep.rows);
  }
  return X;
}

template <typename T>
inline void swap_entries(device T& a, device T& b) {
  const T value = a;
  a = b;
  b = value;
}

// X[row, col] - L[row, begin:end] X[begin:end, col]. The terms go one by one,
// as within a panel, so that two equal rows of a matrix always cancel exactly.
// Adding zero rounds each product on its own: see Note [Exact cancellation].
template <typename T>
inline float eliminated(
    Matrix<T> L,
    Matrix<float> X,
    uint row,
    uint col,
    uint begin,
    uint end) {
  float x = X.at(row, col);
  for (uint k = begin; k < end; ++k) {
    x -= fma(L.at(row, k), X.at(k, col), 0.0f);
  }
  return x;
}

template <typename T>
inline void substitute(
    Matrix<T> L,
    bool unit_diagonal,
    Matrix<float> X,
    uint col,
    uint begin,
    uint end) {
  for (uint row = begin; row < end; ++row) {
    const float x = eliminated(L, X, row, col, begin, row);
    X.at(row, col) = unit_diagonal ? x : x / L.at(row, row);
  }
}

struct Candidate {
  float value;
  uint row;
};

// LAPACK's choice: the first entry of the largest magnitude.
inline Candidate better(Candidate best, Candidate other) {
  const float a = fabs(best.value), b = fabs(other.value);
  return (b > a || (b == a && other.row < best.row)) ? other : best;
}

} // namespace lu

// Factors the panel's columns, and finishes its rows of U. The grid is threads
// by matrices, with one threadgroup for each matrix.
kernel void lu_factor_panel(
    device float* LU [[buffer(0)]],
    device int* pivots [[buffer(1)]],
    device int* infos [[buffer(2)]],
    constant lu::Panel& panel [[buffer(3)]],
    uint3 position [[thread_position_in_grid]],
    uint3 group_size [[threads_per_threadgroup]]) {
  threadgroup lu::Candidate candidates[lu::kMaxThreads];
  const uint rank = position.x, threads = group_size.x, index = position.y;
  const uint m = panel.rows, n = panel.cols;
  const auto A = lu::matrix_of(LU, index, m, n);
  const auto swaps = lu::matrix_of(pivots, index, min(m, n), 1);

  if (rank == 0 && panel.begin == 0) {
    infos[index] = 0;
  }
  for (uint j = panel.begin; j < panel.end; ++j) {
    const uint searchers = panel.pivot ? min(threads, m - j) : 1;
    if (rank < searchers) {
      lu::Candidate own = {A.at(j + rank, j), j + rank};
      for (uint i = j + rank + threads; panel.pivot && i < m; i += threads) {
        own = lu::better(own, {A.at(i, j), i});
      }
      candidates[rank] = own;
    }
    threadgroup_barrier(mem_flags::mem_device | mem_flags::mem_threadgroup);

    lu::Candidate pivot = candidates[0];
    for (uint i = 1; i < searchers; ++i) {
      pivot = lu::better(pivot, candidates[i]);
    }
    if (rank == 0) {
      swaps.at(j, 0) = int(pivot.row + 1);
      if (pivot.value == 0.0f && infos[index] == 0) {
        infos[index] = int(j + 1);
      }
    }
    for (uint col = rank; pivot.row != j && col < n; col += threads) {
      lu::swap_entries(A.at(j, col), A.at(pivot.row, col));
    }
    threadgroup_barrier(mem_flags::mem_device | mem_flags::mem_threadgroup);

    // A thread updates the rows that it searches next, so no barrier follows.
    for (uint i = j + 1 + rank; i < m; i += threads) {
      // A column of zeros stays as it is.
      const float entry = A.at(i, j);
      A.at(i, j) = entry == 0.0f ? entry : entry / pivot.value;
      for (uint col = j + 1; col < panel.end; ++col) {
        A.at(i, col) = lu::eliminated(A, A, i, col, j, j + 1);
      }
    }
  }

  // Since the last barrier, only rows below the panel's have changed.
  for (uint col = panel.end + rank; col < n; col += threads) {
    lu::substitute(A, /*unit_diagonal=*/true, A, col, panel.begin, panel.end);
  }
}

// The grid is the rows below the panel by the columns after it by matrices.
kernel void lu_factor_update(
    device float* LU [[buffer(0)]],
    constant lu::Panel& panel [[buffer(1)]],
    uint3 position [[thread_position_in_grid]]) {
  const auto A = lu::matrix_of(LU, position.z, panel.rows, panel.cols);
  const uint row = panel.end + position.x, col = panel.end + position.y;
  A.at(row, col) = lu::eliminated(A, A, row, col, panel.begin, panel.end);
}

// The grid is the columns of B by its matrices. A pivot that is out of range
// makes the solution NaN.
kernel void lu_solve_permute(
    device float* B [[buffer(0)]],
    device const int* pivots [[buffer(1)]],
    constant lu::BatchDim* dims [[buffer(2)]],
    constant lu::Sweep& sweep [[buffer(3)]],
    uint3 position [[thread_position_in_grid]]) {
  const uint n = sweep.rows, col = position.x;
  const uint index = lu::broadcast_index(position.y, dims);
  const auto swaps = lu::matrix_of(pivots, index, n, 1);
  const auto X = lu::matrix_of(B, position.y, n, sweep.cols);
  bool valid = true;
  for (uint i = 0; valid && i < n; ++i) {
    const uint row = sweep.transposed ? n - 1 - i : i;
    const uint other = uint(swaps.at(row, 0)) - 1;
    valid = other < n;
    if (valid) {
      lu::swap_entries(X.at(row, col), X.at(other, col));
    }
  }
  for (uint row = 0; !valid && row < n; ++row) {
    X.at(row, col) = NAN;
  }
}

// Solves with one diagonal block. The grid is the columns of B by its matrices.
kernel void lu_solve_block(
    device float* B [[buffer(0)]],
    device const float* LU [[buffer(1)]],
    constant lu::BatchDim* dims [[buffer(2)]],
    constant lu::Sweep& sweep [[buffer(3)]],
    uint3 position [[thread_position_in_grid]]) {
  const uint index = lu::broadcast_index(position.y, dims);
  const auto L = lu::triangle_of(LU, index, sweep);
  const auto X = lu::unknowns_of(B, position.y, sweep);
  const bool unit_diagonal = sweep.upper == sweep.transposed;
  lu::substitute(L, unit_diagonal, X, position.x, sweep.begin, sweep.end);
}

// The grid is the rows after the block by the columns of B by its matrices.
kernel void lu_solve_update(
    device float* B [[buffer(0)]],
    device const float* LU [[buffer(1)]],
    constant lu::BatchDim* dims [[buffer(2)]],
    constant lu::Sweep& sweep [[buffer(3)]],
    uint3 position [[thread_position_in_grid]]) {
  const uint index = lu::broadcast_index(position.z, dims);
  const auto L = lu::triangle_of(LU, index, sweep);
  const auto X = lu::unknowns_of(B, position.z, sweep);
  const uint row = sweep.end + position.x, col = position.y;
  X.at(row, col) = lu::eliminated(L, X, row, col, sweep.begin, sweep.end);
}

// The grid is the matrices. A pivot that is out of range swaps nothing.
kernel void lu_unpack_pivots(
    device long* permutations [[buffer(0)]],
    device const int* pivots [[buffer(1)]],
    constant uint& rows [[buffer(2)]],
    constant uint& count [[buffer(3)]],
    uint3 position [[thread_position_in_grid]]) {
  const auto order = lu::matrix_of(permutations, position.x, rows, 1);
  const auto swaps = lu::matrix_of(pivots, position.x, count, 1);
  for (uint row = 0; row < count; ++row) {
    const uint other = uint(swaps.at(row, 0)) - 1;
    if (other < rows) {
      lu::swap_entries(order.at(row, 0), order.at(other, 0));
    }
  }
}
