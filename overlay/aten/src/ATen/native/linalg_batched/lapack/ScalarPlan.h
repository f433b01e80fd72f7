#pragma once

#include <ATen/native/linalg_batched/Workload.h>
#include <ATen/native/linalg_batched/kernels/Plan.h>
#include <ATen/native/linalg_batched/lapack/Buffer.h>
#include <ATen/native/linalg_batched/lapack/ScalarLanes.h>

#include <limits>
#include <optional>

// A plan whose slab holds one matrix of any size, with float or double as the
// lane type. See Note [Kernels and plans] and Note [Teams].

namespace at::native::batched {

template <typename E>
class ScalarPlan {
  using T = real_t<E>;

  struct Move {
    MatrixBatch batch;
    Region region;
    Part part;

    // Calls f(tensor's matrix, slab's matrix), with the entry types of each.
    template <typename F>
    void between(int64_t index, E* slab, const F& f) const {
      const Matrix<T> reals{
          region.reals_in(slab), region.rows, region.cols, region.ld};
      if (batch.dtype == kInt) {
        f(columns_of<int32_t>(batch, index), reals);
      } else if (isComplexType(batch.dtype)) {
        f(columns_of<E>(batch, index), region.in(slab));
      } else {
        f(columns_of<T>(batch, index), reals);
      }
    }
  };

  template <typename From, typename To>
  static void read(Vectors<From> from, Part part, Matrix<To> to) {
    assign(to, [&](Index i, Index j) { return static_cast<To>(from(i, j)); });
    if (part == Part::Conjugate) {
      conjugate(to);
    }
  }

  template <typename From, typename To>
  static void write(Matrix<From> from, Part part, Vectors<To> to) {
    const bool is_lower = part == Part::Lower || part == Part::UnitLower;
    for (Index j = 0; j < from.cols; ++j) {
      for (Index i = 0; i < from.rows; ++i) {
        const bool is_zero = part == Part::Upper ? i > j : is_lower && i < j;
        to(i, j) = static_cast<To>(
            is_zero                                 ? From(T(0))
                : part == Part::UnitLower && i == j ? From(T(1))
                : part == Part::Conjugate           ? conj(from(i, j))
                                                    : from(i, j));
      }
    }
  }

  struct Team : Solo {
    const ScalarPlan& plan;
    int64_t index;

    template <typename F>
    void sides(Region region, E* slab, const F& f) const {
      const auto& [from, to] = *plan.sides_;
      Vectors<E> B = columns_of<E>(from.batch, index),
                 X = columns_of<E>(to.batch, index);
      for (int64_t j = 0; j < B.count; j += region.cols) {
        const Matrix<E> panel = region.in(slab).top_left(
            B.size, std::min<int64_t>(region.cols, B.count - j));
        B.data = from.batch.template matrix<E>(index) + j * B.apart;
        X.data = to.batch.template matrix<E>(index) + j * X.apart;
        read(B, from.part, panel);
        f(panel);
        write(panel, to.part, X);
      }
    }
  };

 public:
  using Entry = E;

  ScalarPlan(int64_t count, int64_t /*width*/) : count_(count) {}

  Region add(int64_t rows, int64_t cols = 1) {
    // An odd distance between columns spreads a row over the cache's sets.
    const int64_t offset = size_, ld = rows | 1;
    size_ += ld * cols;
    TORCH_CHECK(
        size_ <= std::numeric_limits<int>::max(),
        "One problem of the batch needs scratch memory of over 2^31 entries.");
    return {
        static_cast<int>(offset),
        static_cast<int>(rows),
        static_cast<int>(cols),
        static_cast<int>(ld)};
  }

  Region load(const MatrixBatch& batch) {
    loads_.push_back({batch, add(batch.rows, batch.cols), Part::All});
    return loads_.back().region;
  }

  void store(Region region, const MatrixBatch& batch, Part part = Part::All) {
    region.rows = static_cast<int>(batch.rows);
    region.cols = static_cast<int>(batch.cols);
    stores_.push_back({batch, region, part});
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
    constexpr int64_t kPanel = 16;
    const Region region = add(B.rows, std::min(kPanel, B.cols));
    sides_.emplace(Move{B, region, of_B}, Move{X, region, of_X});
    return region;
  }

  template <typename Work>
  void launch(int64_t cost, const Work& work) const {
    constexpr double kNanosecondsPerOperation = is_complex_v<E> ? 1.6 : 0.6;
    const Workload workload{
        count_,
        kNanosecondsPerOperation * (cost + 2 * size_),
        /*gain=*/1,
        threads_for_elements(count_ * size_)};
    share_out(workload, [&](int64_t begin, int64_t end) {
      const Buffer<E> slab(size_);
      for (int64_t index = begin; index < end; ++index) {
        for (const Move& move : loads_) {
          move.between(index, slab, [&](auto tensor, auto scratch) {
            read(tensor, move.part, scratch);
          });
        }
        work(Team{{}, *this, index}, static_cast<E*>(slab));
        for (const Move& move : stores_) {
          move.between(index, slab, [&](auto tensor, auto scratch) {
            write(scratch, move.part, tensor);
          });
        }
      }
    });
  }

 private:
  int64_t count_, size_ = 0;
  c10::SmallVector<Move, 4> loads_, stores_;
  std::optional<std::pair<Move, Move>> sides_;
};

} // namespace at::native::batched
