#pragma once

#include <ATen/native/linalg_batched/algorithms/Matrix.h>

namespace at::native::batched {

// Sorts n values by Batcher's odd-even merges, and calls exchange(mask, p, q)
// for each exchange, with p < q.
template <typename V, typename Exchange>
BATCHED_INLINE void
sort(V* values, Index n, bool descending, const Exchange& exchange) {
  for (Index run = 1; run < n; run *= 2) {
    for (Index gap = run; gap > 0; gap /= 2) {
      for (Index start = gap == run ? 0 : gap; start + gap < n;
           start += 2 * gap) {
        if ((start ^ (start + gap)) >= 2 * run) {
          continue; // They are in different pairs of runs.
        }
        for (Index p = start, q = p + gap; p < start + gap && q < n; ++p, ++q) {
          const auto wrong =
              descending ? values[q] > values[p] : values[p] > values[q];
          swap_entries(wrong, values[p], values[q]);
          exchange(wrong, p, q);
        }
      }
    }
  }
}

// Sorts the lanes of the mask as LAPACK does, which decides the order of ties:
// each place in turn is exchanged with the first extreme value from there on.
// `from_end` does all this to the values in reverse.
template <typename V, typename Exchange>
BATCHED_INLINE void sort_by_selection(
    mask_t<V> mask,
    V* values,
    Index n,
    bool descending,
    bool from_end,
    const Exchange& exchange) {
  const auto at = [&](Index k) { return from_end ? n - 1 - k : k; };
  for (Index p = 0; p + 1 < n; ++p) {
    V extreme = values[at(p)], where(0), place(1);
    for (Index q = p + 1; q < n; ++q, place = place + V(1)) {
      const V x = values[at(q)];
      const auto beyond = descending ? x > extreme : extreme > x;
      extreme = select(beyond, x, extreme);
      where = select(beyond, place, where);
    }
    place = V(1);
    for (Index q = p + 1; q < n; ++q, place = place + V(1)) {
      if (const mask_t<V> here = mask & (where == place); any(here)) {
        swap_entries(here, values[at(p)], values[at(q)]);
        exchange(here, at(p), at(q));
      }
    }
  }
}

} // namespace at::native::batched
