#pragma once

#include <ATen/Parallel.h>
#include <ATen/native/linalg_batched/MatrixBatch.h>
#include <c10/core/alignment.h>

#include <cstring>

#ifdef __linux__
#include <sys/mman.h>
#include <unistd.h>
#endif

namespace at::native::batched {
inline namespace CPU_CAPABILITY {

// Whether these bytes fill a mapping that goes back to the system when they are
// freed. That can be known only of glibc's malloc. It puts two words before a
// block: the distance from the start of its mapping, and the rest of the
// mapping's length, plus 2 if the mapping serves this block alone.
inline bool fills_own_mapping(
    [[maybe_unused]] const void* data,
    [[maybe_unused]] size_t bytes,
    [[maybe_unused]] size_t page) {
#ifdef __GLIBC__
  constexpr size_t kServesOneBlock = 2;
  size_t words[2];
  // Torch's allocator starts such a block here. The words then share its page.
  if (reinterpret_cast<uintptr_t>(data) % page != c10::gAlignment) {
    return false;
  }
  std::memcpy(
      words, static_cast<const char*>(data) - sizeof(words), sizeof(words));
  const size_t length = words[0] + words[1] - kServesOneBlock;
  return words[0] == c10::gAlignment - sizeof(words) && length % page == 0 &&
      bytes < length && length < bytes + 2 * page;
#else
  return false;
#endif
}

// Readies the memory of an output that is about to be written in full. The
// first write to each fresh page faults, which costs more than the arithmetic
// on it. So this asks for huge pages, and has the small pages mapped ahead. A
// request for huge pages holds until its memory is unmapped, so it is not made
// for a heap, which others will reuse. A system that refuses loses nothing.
inline void prepare_pages(
    [[maybe_unused]] void* data,
    [[maybe_unused]] size_t bytes) {
#if defined(__linux__) && defined(MADV_HUGEPAGE)
  constexpr uintptr_t kFewestBytes = 256 << 10, kHugePage = 2 << 20;
  if (bytes < kFewestBytes) {
    return;
  }
  static const uintptr_t kPage = sysconf(_SC_PAGESIZE);
  const auto address = reinterpret_cast<uintptr_t>(data);
  const uintptr_t begin = (address + kPage - 1) / kPage * kPage,
                  end = (address + bytes) / kPage * kPage;
  // An allocator's heap grows and shrinks at its end. If the last page is
  // there, the others most likely are too.
  unsigned char is_mapped = 0;
  if (mincore(reinterpret_cast<void*>(end - kPage), kPage, &is_mapped) != 0 ||
      (is_mapped & 1)) {
    return;
  }
  const auto advise = [](uintptr_t from, uintptr_t to, int advice) {
    return from < to &&
        madvise(reinterpret_cast<void*>(from), to - from, advice) == 0;
  };
  const uintptr_t first = (begin + kHugePage - 1) / kHugePage * kHugePage,
                  last = end / kHugePage * kHugePage;
  [[maybe_unused]] const bool is_huge = fills_own_mapping(data, bytes, kPage) &&
      advise(first, last, MADV_HUGEPAGE);
#ifdef MADV_POPULATE_WRITE
  // Several threads take their faults side by side, which is faster still.
  if (at::get_num_threads() == 1) {
    advise(begin, is_huge ? first : end, MADV_POPULATE_WRITE);
    advise(is_huge ? last : end, end, MADV_POPULATE_WRITE);
  }
#endif
#endif
}

// An output with gaps is left alone, since this would fill them.
inline void prepare_pages(const MatrixBatch& output) {
  const int64_t entries = output.count * output.rows * output.cols;
  if (entries == output.span()) {
    prepare_pages(output.data, entries * elementSize(output.dtype));
  }
}

} // namespace CPU_CAPABILITY
} // namespace at::native::batched
