#pragma once

#include <ATen/native/cpu/linalg_batched/Launch.h>

#include <atomic>
#include <optional>

// The CPU's plan and team: see Note [Kernels and plans] and Note [Teams]. A
// slab lies in a thread's scratch memory, and holds one group of matrices.

namespace at::native::batched {
inline namespace CPU_CAPABILITY {

template <typename E>
class Plan;

// Whether a kernel's work calls its team's prefetcher during its arithmetic.
template <typename Work>
constexpr bool prefetches_itself = false;

// One thread, with the group that it has in hand.
template <typename E>
struct Team : Solo {
  const Plan<E>& plan;
  Group group;

  Team alone() const {
    return *this;
  }

  // The right-hand sides pass through their region a panel at a time.
  template <typename F>
  C10_ALWAYS_INLINE void sides(Region region, E* slab, const F& f) const {
    const auto& sides = *plan.sides_;
    for_each_panel(
        sides.count, region.in(slab), [&](int64_t j, Matrix<E> panel) {
          sides.B.load(group, j, panel);
          if (sides.of_B == Part::Conjugate) {
            conjugate(panel);
          }
          f(panel);
          if (sides.of_X == Part::Conjugate) {
            conjugate(panel);
          }
          sides.X.store(group, j, panel);
        });
  }

  // Whether any lane's input is invalid. If so, it tells the caller of the
  // kernel.
  bool rejects(mask_t<E> invalid, std::atomic<bool>* valid) const {
    if (any(invalid)) {
      *valid = false;
    }
    return any(invalid);
  }

  // Reads the group's matrices from an input once more.
  C10_NOINLINE void
  read(const MatrixBatch* source, bool transposed, Matrix<E> to) const {
    Transfer<E>(source->transposed(transposed)).load(group, to.data);
  }

  C10_ALWAYS_INLINE Prefetcher<E> prefetcher() const {
    return {*plan.first_input_, *plan.largest_output_, group, plan.run_};
  }
};

template <typename E>
class Plan {
  using V = real_t<E>;

 public:
  using Entry = E;
  using Source = const MatrixBatch*;

  Plan(int64_t count, int64_t /*width*/) : count_(count) {}

  Region add(int64_t rows, int64_t cols = 1) {
    return layout_.add(rows, cols);
  }

  Region load(const MatrixBatch& batch) {
    const Region region = add(batch.rows, batch.cols);
    add_move(loads_, batch, region, Part::All);
    return region;
  }

  void store(Region region, const MatrixBatch& batch, Part part = Part::All) {
    prepare_pages(batch);
    add_move(stores_, batch, region, part);
  }

  Region produce(const MatrixBatch& batch, Part part = Part::All) {
    const Region region = add(batch.rows, batch.cols);
    store(region, batch, part);
    return region;
  }

  Region sides(
      const MatrixBatch& B,
      const MatrixBatch& X,
      Part of_B = Part::All,
      Part of_X = Part::All) {
    prepare_pages(X);
    sides_.emplace(B, X, of_B, of_X);
    entries_moved_ += 2 * B.rows * B.cols;
    return add(B.rows, std::min(kPanel, B.cols));
  }

  // For team.read(). The batch has to outlive the launch.
  Source source(const MatrixBatch& batch) const {
    return &batch;
  }

  // A region of the same shape, for work that few groups need. A device may
  // return the region itself.
  Region spare(Region like) {
    return add(like.rows, like.cols);
  }

  template <typename Work>
  void launch(int64_t cost, const Work& work, double gain = kUsualGain<E>) {
    choose_what_to_prefetch();
    // Tiny matrices take less time than the loops over the transfers. So
    // several groups are loaded, then worked on, then stored, while their slabs
    // fit well in the nearest cache. The slabs also stay small beside the batch
    // itself.
    constexpr int64_t kRunBytes = 12 * 1024, kMostGroups = 16, kFewestRuns = 32;
    const int64_t size = layout_.size;
    const auto groups = std::clamp<int64_t>(
        std::min<int64_t>(
            kRunBytes / (size * sizeof(E)), count_ / (kFewestRuns * V::kLanes)),
        1,
        kMostGroups);
    run_ = groups * V::kLanes;
    // Past the last cache, a group is fetched while others are worked on. A
    // larger burst would stall for as long as the misses that it saves.
    constexpr int64_t kCacheBytes = 16 << 20, kLargestBurst = 8 * 1024;
    const int64_t group_bytes = entries_moved_ * sizeof(E);
    const bool prefetches = !prefetches_itself<Work> &&
        group_bytes <= kLargestBurst &&
        count_ / V::kLanes * group_bytes > kCacheBytes;
    for_each_share<E>(
        count_,
        groups * size,
        cost + 2 * entries_moved_,
        [&](int64_t first, int64_t last, E* slabs) {
          for (; first < last; first += run_) {
            const Run run{first, std::min(first + run_, last), slabs, size};
            load_run(run);
            run.for_each([&](Group group, E* slab) {
              slab[kZero] = E(V(0));
              slab[kOne] = E(V(1));
              if (prefetches) {
                prefetch(group);
              }
              work(Team<E>{{}, *this, group}, slab);
            });
            store_run(run);
          }
        },
        // A solver that is given its factors may read them in place.
        /*copied=*/sides_ && !factors_ ? sides_->entries : largest_moved_,
        gain);
  }

  // A GPU launches differently if the work factors a small A.
  template <typename Work>
  void launch_factorization(Region /*A*/, int64_t cost, const Work& work) {
    factors_ = true;
    launch(cost, work);
  }

 private:
  friend struct Team<E>;

  // A slab begins with these two numbers, from which the zeros and ones of a
  // triangular output are stored.
  static constexpr int kZero = 0, kOne = 1, kConstants = 2;

  struct EntryMove {
    Transfer<E> transfer;
    Region region;
    bool conjugates;

    EntryMove(const MatrixBatch& batch, Region place, Part part)
        : transfer(
              batch,
              Slots{
                  place,
                  part,
                  is_complex_v<E> && !isComplexType(batch.dtype)}),
          region(place),
          conjugates(part == Part::Conjugate) {}
  };

  struct Slots {
    Region region;
    Part part;
    // Real numbers in a complex slab have slots of half the size.
    bool halved;

    int64_t operator()(int64_t i, int64_t j) const {
      if (part == Part::Upper
              ? i > j
              : (part == Part::Lower || part == Part::UnitLower) && i < j) {
        return kZero;
      }
      if (part == Part::UnitLower && i == j) {
        return kOne;
      }
      return region.offset * (halved ? 2 : 1) + i + j * region.ld;
    }
  };

  struct IndexMove {
    IndexTransfer<V, kMaxLaneSize> transfer;
    Region region;

    IndexMove(const MatrixBatch& batch, Region place)
        : transfer(batch), region(place) {}
  };

  // Some neighbouring groups, each with a slab of its own.
  struct Run {
    int64_t first, end;
    E* slabs;
    int64_t slab_size;

    template <typename F>
    C10_ALWAYS_INLINE void for_each(const F& f) const {
      for_each_group(first, end, slabs, slab_size, f);
    }
  };

  struct Moves {
    c10::SmallVector<EntryMove, 3> entries;
    c10::SmallVector<IndexMove, 2> indices;
  };

  struct Sides {
    PanelTransfer<E> B, X;
    int64_t count, entries;
    Part of_B, of_X;

    Sides(const MatrixBatch& from, const MatrixBatch& to, Part in, Part out)
        : B(from, from.rows),
          X(to, from.rows),
          count(from.cols),
          entries(from.rows * from.cols),
          of_B(in),
          of_X(out) {}
  };

  C10_NOINLINE void
  add_move(Moves& moves, const MatrixBatch& batch, Region region, Part part) {
    if (batch.dtype == kInt) {
      moves.indices.emplace_back(batch, region);
    } else {
      moves.entries.emplace_back(batch, region, part);
    }
    entries_moved_ += batch.rows * batch.cols;
    largest_moved_ = std::max(largest_moved_, batch.rows * batch.cols);
  }

  void choose_what_to_prefetch() {
    const auto size = [](const MatrixBatch* batch) {
      return batch->rows * batch->cols;
    };
    first_input_ = largest_output_ = &loads_.entries.front().transfer.batch();
    // An output that is smaller than the input is not worth fetching.
    for (const EntryMove& move : stores_.entries) {
      if (size(&move.transfer.batch()) >= size(largest_output_)) {
        largest_output_ = &move.transfer.batch();
      }
    }
  }

  // Fetches the outputs of a group, and the inputs of the next run's.
  C10_NOINLINE void prefetch(Group group) const {
    for (const EntryMove& move : loads_.entries) {
      prefetch_group<E>(move.transfer.batch(), group.first + run_);
    }
    for (const EntryMove& move : stores_.entries) {
      prefetch_group<E>(move.transfer.batch(), group.first);
    }
  }

  C10_NOINLINE void load_run(Run run) const {
    for (const EntryMove& move : loads_.entries) {
      run.for_each(
          [&](Group group, E* slab) { move.transfer.load(group, slab); });
    }
    for (const IndexMove& move : loads_.indices) {
      run.for_each([&](Group group, E* slab) {
        move.transfer.load(group, move.region.reals_in(slab));
      });
    }
  }

  C10_NOINLINE void store_run(Run run) const {
    for (const EntryMove& move : stores_.entries) {
      if (move.conjugates) {
        run.for_each([&](Group, E* slab) { conjugate(move.region.in(slab)); });
      }
      run.for_each(
          [&](Group group, E* slab) { move.transfer.store(group, slab); });
    }
    for (const IndexMove& move : stores_.indices) {
      run.for_each([&](Group group, E* slab) {
        move.transfer.store(group, move.region.reals_in(slab));
      });
    }
  }

  int64_t count_, entries_moved_ = 0, largest_moved_ = 0;
  bool factors_ = false;
  // The number of matrices in a whole run.
  int64_t run_ = 0;
  ScratchLayout layout_{kConstants};
  Moves loads_, stores_;
  std::optional<Sides> sides_;
  const MatrixBatch *first_input_ = nullptr, *largest_output_ = nullptr;
};

} // namespace CPU_CAPABILITY
} // namespace at::native::batched
