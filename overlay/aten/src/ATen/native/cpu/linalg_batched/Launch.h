#pragma once

#include <ATen/Parallel.h>
#include <ATen/native/linalg_batched/routing/Routing.h>
#include <ATen/native/cpu/linalg_batched/Transfer.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/alignment.h>

#include <utility>

namespace at::native::batched {
inline namespace CPU_CAPABILITY {

// Calls body(group, scratch) for every group of a batch, over threads. Each
// thread has `scratch_size` uninitialized entries, whatever the batch's size.
// `cost` is roughly how many operations on entries a group takes.
template <typename E, typename Body>
void for_each_group(
    int64_t count,
    int64_t scratch_size,
    int64_t cost,
    const Body& body) {
  static_assert(alignof(E) <= c10::gAlignment);
  constexpr int64_t kLanes = real_t<E>::kLanes;
  // Waking a thread pays from about 5 microseconds of work.
  constexpr int64_t kWorkPerThread = is_complex_v<E> ? 3000 : 8000;
  constexpr int64_t kGroupOverhead = 50;
  const int64_t grain =
      std::max<int64_t>(1, kWorkPerThread / (cost + kGroupOverhead));
  at::parallel_for(
      0, at::divup(count, kLanes), grain, [&](int64_t begin, int64_t end) {
        const auto scratch =
            c10::GetDefaultCPUAllocator()->allocate(scratch_size * sizeof(E));
        for (int64_t first = begin * kLanes; first < end * kLanes;
             first += kLanes) {
          body(
              Group{first, std::min(kLanes, count - first)},
              static_cast<E*>(scratch.get()));
        }
      });
}

// Each call fetches the memory behind two more entries of the next group's
// input and of this group's output. Called during the arithmetic, it hides the
// latency that the transposes would meet. It guesses that the matrices are
// packed.
template <typename E>
class Prefetcher {
 public:
  Prefetcher(const MatrixBatch& input, const MatrixBatch& output, Group group)
      : input_(address(input, group.first + group.count)),
        output_(address(output, group.first)) {}

  C10_ALWAYS_INLINE void operator()() {
    constexpr size_t kCacheLine = 64, kBytes = 2 * sizeof(E);
    BATCHED_UNROLL
    for (size_t at = 0; at < kBytes; at += kCacheLine) {
      __builtin_prefetch(reinterpret_cast<const void*>(input_ + at));
      __builtin_prefetch(reinterpret_cast<const void*>(output_ + at), /*rw=*/1);
    }
    input_ += kBytes;
    output_ += kBytes;
  }

 private:
  // Numbers, not pointers: they run past the tensors, which a prefetch may.
  static uintptr_t address(const MatrixBatch& batch, int64_t index) {
    return reinterpret_cast<uintptr_t>(batch.data) +
        batch.offset(index) * (sizeof(E) / real_t<E>::kLanes);
  }

  uintptr_t input_, output_;
};

constexpr int64_t scratch_size(int64_t rows, int64_t cols) {
  return scratch_ld(rows) * cols;
}

template <typename E>
Matrix<E> scratch_matrix(E* data, int64_t rows, int64_t cols) {
  return {data, rows, cols, scratch_ld(rows)};
}

// Lays out a thread's scratch memory before there is any.
struct ScratchPlan {
  struct Region {
    int64_t offset, rows, cols;

    template <typename E>
    Matrix<E> in(E* scratch) const {
      return scratch_matrix(scratch + offset, rows, cols);
    }
  };

  int64_t size = 0;

  Region add(int64_t rows, int64_t cols) {
    return {std::exchange(size, size + scratch_size(rows, cols)), rows, cols};
  }
};

// As long as a matrix's shorter side, which the routing bounds.
template <typename E>
using ShortColumn = std::array<E, kMaxLaneSize>;

// Loads every group of A, and each panel of B beside it. Then it calls
// f(group, A, panel), and stores the panel to X. `cost` is f's for one column.
template <typename E, typename F>
void transform_panels(
    const MatrixBatch& A,
    const MatrixBatch& B,
    const MatrixBatch& X,
    int64_t cost,
    const F& f) {
  ScratchPlan plan;
  const auto matrix = plan.add(A.rows, A.cols);
  const auto panels = plan.add(B.rows, std::min(kPanel, B.cols));
  const Transfer<E> A_in(A);
  const PanelTransfer<E> B_in(B, B.rows), X_out(X, B.rows);
  for_each_group<E>(
      X.count,
      plan.size,
      2 * A.rows * A.cols + (cost + 4 * B.rows) * B.cols,
      [&](Group group, E* scratch) {
        A_in.load(group, matrix.in(scratch).data);
        for_each_panel(
            B.cols, panels.in(scratch), [&](int64_t j, Matrix<E> panel) {
              B_in.load(group, j, panel);
              f(group, matrix.in(scratch), panel);
              X_out.store(group, j, panel);
            });
      });
}

} // namespace CPU_CAPABILITY
} // namespace at::native::batched
