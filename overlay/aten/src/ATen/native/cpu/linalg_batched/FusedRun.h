#pragma once

#include <ATen/native/cpu/linalg_batched/Launch.h>
#include <ATen/native/cpu/linalg_batched/Moves.h>

#include <map>
#include <mutex>
#include <vector>

// Note [Fused regions]
// Under torch.compile, torch/linalg/_fusion turns a chain of ops on small items
// into one function, which works on a few slabs, each with a group of items.
// That function knows no tensor, stride or thread, and so compiles quickly.
//
// This file runs it over a batch. For each group it fills the slots of the
// inputs, calls the function, stores the slots of the outputs, and adds up the
// slots that are summed over the batch. It is compiled once for each dtype, on
// first use, and is told about a call by a list of integers that moves.py
// writes.

namespace at::native::batched {
inline namespace CPU_CAPABILITY {

class Description {
 public:
  explicit Description(const int64_t* words) : words_(words) {}

  int64_t number() {
    return *words_++;
  }
  IntArrayRef list() {
    const auto length = number();
    words_ += length;
    return {words_ - length, static_cast<size_t>(length)};
  }

 private:
  const int64_t* words_;
};

// Moves neighbouring entries of each item between a tensor and their slots.
template <typename T>
class FusedMove {
  using V = Simd<T>;

 public:
  FusedMove(const MatrixBatch& batch, IntArrayRef slots)
      : slots_(slots),
        transfer_(batch, [&](int64_t i, int64_t) { return slots[i]; }) {}

  const MatrixBatch& batch() const {
    return transfer_.batch();
  }

  // Loads, or stores if the slab is const.
  template <typename Slab>
  C10_ALWAYS_INLINE void operator()(Group group, Slab* slab) const {
    if (batch().dtype != c10::CppTypeToScalarType<T>::value) {
      convert(group, slab);
    } else if constexpr (std::is_const_v<Slab>) {
      transfer_.store(group, slab);
    } else {
      transfer_.load(group, slab);
    }
  }

 private:
  template <typename Slab>
  C10_NOINLINE void convert(Group group, Slab* slab) const {
    switch (batch().dtype) {
      case kBool:
      case kChar:
        return convert_as<int8_t>(group, slab);
      case kInt:
        return convert_as<int32_t>(group, slab);
      case kLong:
        return convert_as<int64_t>(group, slab);
      case kFloat:
        return convert_as<float>(group, slab);
      default:
        return convert_as<double>(group, slab);
    }
  }

  template <typename U, typename Slab>
  void convert_as(Group group, Slab* slab) const {
    const MatrixBatch& items = batch();
    if constexpr (std::is_const_v<Slab>) {
      // This is the layout of an info.
      if (group.count == V::kLanes && items.dims.size() == 1 &&
          items.dims[0].stride == 1 && slots_.size() == 1) {
        using Packed = Vector<U, V::kLanes>;
        const auto x = __builtin_convertvector(slab[slots_[0]].reg, Packed);
        std::memcpy(items.matrix<U>(group.first), &x, sizeof(x));
        return;
      }
    }
    for (int64_t lane = 0; lane < V::kLanes; ++lane) {
      U* entry = items.matrix<U>(group.first + std::min(lane, group.count - 1));
      for (const int64_t slot : slots_) {
        if constexpr (std::is_const_v<Slab>) {
          *entry++ = static_cast<U>(slab[slot].reg[lane]);
        } else {
          slab[slot].reg[lane] = static_cast<T>(*entry++);
        }
      }
    }
  }

  IntArrayRef slots_;
  Transfer<V> transfer_;
};

template <typename T>
class FusedRun {
  using V = Simd<T>;
  using Moves = std::vector<FusedMove<T>>;
  using Totals = std::vector<long double>;

 public:
  using Work = void (*)(V* slabs, int groups);

  FusedRun(Description description, void* const* tensors)
      : tensors_(tensors),
        count_(description.number()),
        slab_size_(description.number()),
        groups_(description.number()),
        cost_(description.number()) {
    read_moves(description, shared_);
    read_moves(description, loads_);
    read_moves(description, stores_);
    read_moves(description, shared_stores_);
    summed_ = description.list();
    destinations_ = description.list();
    for (int lane = 0; lane < V::kLanes; ++lane) {
      lane_numbers_.reg[lane] = lane;
    }
  }

  // Returns whether the ops have to run again without fusion. The last of the
  // summed slots counts the items that need this.
  bool operator()(Work work) const {
    // Sums are added in the order of the items, whichever thread ends first.
    std::map<int64_t, Totals> shares;
    std::mutex mutex;
    for_each_share<V>(
        count_,
        groups_ * slab_size_ + summed_.size(),
        cost_ + 2 * entries_moved_,
        [&](int64_t first, int64_t end, V* slab) {
          Totals totals = run_share(work, first, end, slab);
          const std::lock_guard<std::mutex> lock(mutex);
          shares[first] = std::move(totals);
        },
        /*copied=*/entries_moved_);
    const auto total = [&](size_t k) {
      long double sum = 0;
      for (const auto& share : shares) {
        sum += share.second[k];
      }
      return sum;
    };
    for (size_t k = 0; k + 1 < summed_.size(); ++k) {
      const int64_t* const place = &destinations_[3 * k];
      const int64_t tensor = place[0], offset = place[1], divisor = place[2];
      static_cast<T*>(tensors_[tensor])[offset] =
          static_cast<T>(total(k) / divisor);
    }
    return count_ == 0 || total(summed_.size() - 1) > 0;
  }

 private:
  void read_moves(Description& description, Moves& moves) {
    moves.reserve(description.number());
    for (int64_t left = description.number(); left > 0; --left) {
      char* const data = static_cast<char*>(tensors_[description.number()]);
      const auto dtype = static_cast<ScalarType>(description.number());
      const IntArrayRef shape = description.list();
      const IntArrayRef strides = description.list();
      MatrixBatch batch(data, dtype, shape, strides, /*rank=*/0, shape);
      const int64_t written = description.number();
      prepare_pages(data, written * elementSize(dtype));
      for (int64_t runs = description.number(); runs > 0; --runs) {
        batch.data = data + description.number() * elementSize(dtype);
        const IntArrayRef slots = description.list();
        batch.rows = slots.size();
        moves.emplace_back(batch, slots);
        entries_moved_ += shape.empty() ? 0 : batch.rows;
      }
    }
  }

  Totals run_share(Work work, int64_t first, int64_t end, V* slabs) const {
    // A lane adds up this many terms in T, and then passes its sum on.
    constexpr int64_t kBlock = 32 * V::kLanes;
    V* const sums = slabs + groups_ * slab_size_;
    Totals totals(summed_.size());
    for (const auto& load : shared_) {
      for (int64_t k = 0; k < groups_; ++k) {
        load(Group{0, 1}, slabs + k * slab_size_);
      }
    }
    while (first < end) {
      std::fill_n(sums, summed_.size(), V(0));
      const int64_t last = std::min(first + kBlock, end);
      while (first < last) {
        const int64_t next = std::min(first + groups_ * V::kLanes, last);
        run_groups(work, first, next, slabs, sums);
        first = next;
      }
      for (size_t k = 0; k < summed_.size(); ++k) {
        double sum = 0;
        for (int lane = 0; lane < V::kLanes; ++lane) {
          sum += sums[k].reg[lane];
        }
        totals[k] += sum;
      }
    }
    if (end == count_) {
      for (const auto& store : shared_stores_) {
        store(Group{0, 1}, static_cast<const V*>(slabs));
      }
    }
    return totals;
  }

  void run_groups(Work work, int64_t first, int64_t end, V* slabs, V* sums)
      const {
    constexpr int64_t kCacheBytes = 16 << 20;
    const auto for_each = [&](const auto& f) {
      for_each_group(first, end, slabs, slab_size_, f);
    };
    for (const auto& load : loads_) {
      for_each(load);
    }
    if (count_ * entries_moved_ * int64_t{sizeof(T)} > kCacheBytes) {
      for_each([&](Group group, V*) {
        prefetch(loads_, group.first + groups_ * V::kLanes);
        prefetch(stores_, group.first);
      });
    }
    work(slabs, at::divup(end - first, V::kLanes));
    for (const auto& store : stores_) {
      for_each([&](Group group, const V* slab) { store(group, slab); });
    }
    for_each([&](Group group, const V* slab) {
      const auto is_used = V(group.count) > lane_numbers_;
      for (size_t k = 0; k < summed_.size(); ++k) {
        sums[k] = sums[k] + select(is_used, slab[summed_[k]], V(0));
      }
    });
  }

  static void prefetch(const Moves& moves, int64_t first) {
    for (const auto& move : moves) {
      if (move.batch().dtype == c10::CppTypeToScalarType<T>::value) {
        prefetch_group<V>(move.batch(), first);
      }
    }
  }

  void* const* tensors_;
  int64_t count_, slab_size_, groups_, cost_, entries_moved_ = 0;
  V lane_numbers_;
  Moves shared_, loads_, stores_, shared_stores_;
  // For each summed slot but the last: a tensor, an offset and a divisor.
  IntArrayRef summed_, destinations_;
};

} // namespace CPU_CAPABILITY
} // namespace at::native::batched
