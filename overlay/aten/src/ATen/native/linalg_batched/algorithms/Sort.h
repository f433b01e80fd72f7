#pragma once

#include <ATen/native/linalg_batched/algorithms/Matrix.h>

namespace at::native::batched {

// Sorts n values by Batcher's odd-even merges, and calls exchange(mask, p, q)
// for each exchange, with p < q.
template <typename V, typename Exchange>
BATCHED_INLINE void
sort(V* values, int64_t n, bool descending, const Exchange& exchange) {
  for (int64_t run = 1; run < n; run *= 2) {
    for (int64_t gap = run; gap > 0; gap /= 2) {
      for (int64_t start = gap == run ? 0 : gap; start + gap < n;
           start += 2 * gap) {
        if ((start ^ (start + gap)) >= 2 * run) {
          continue; // They are in different pairs of runs.
        }
        for (int64_t p = start, q = p + gap; p < start + gap && q < n;
             ++p, ++q) {
          const auto wrong =
              descending ? values[q] > values[p] : values[p] > values[q];
          swap_entries(wrong, values[p], values[q]);
          exchange(wrong, p, q);
        }
      }
    }
  }
}

} // namespace at::native::batched
