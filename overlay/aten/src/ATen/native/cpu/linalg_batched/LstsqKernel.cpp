#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/cpu/linalg_batched/Register.h>
#include <ATen/native/linalg_batched/kernels/Lstsq.h>

#if AT_BATCHED_LANES_ENABLED()

#include <ATen/native/linalg_batched/kernels/LstsqWork.h>

namespace at::native::batched {
namespace {

template <typename E>
struct LstsqTransfers {
  using V = real_t<E>;
  Transfer<E> tall, A;
  PanelTransfer<E> B, X;
  IndexTransfer<V, 1> rank, info;
  std::optional<PanelTransfer<V>> residuals;
  std::optional<Transfer<V>> values;
  int64_t sides;

  LstsqTransfers(const MatrixBatch& input, const LeastSquares& job)
      : tall(input.transposed(input.rows < input.cols)),
        A(job.driver == LapackLstsqDriverType::Gelsy ? input
                                                     : input.first_columns(0)),
        B(job.B, std::max(input.rows, input.cols)),
        X(job.X, std::max(input.rows, input.cols)),
        rank(job.rank),
        info(job.info),
        sides(job.B.cols) {
    if (job.residuals) {
      residuals.emplace(*job.residuals, 1);
    }
    if (job.singular_values) {
      values.emplace(*job.singular_values);
    }
  }
};

// The team of LstsqWork.
template <typename E>
struct LstsqTeam {
  using V = real_t<E>;
  const LstsqTransfers<E>& moves;
  Group group;

  void load_tall(Matrix<E> T) const {
    moves.tall.load(group, T.data);
  }
  void load(Matrix<E> A) const {
    moves.A.load(group, A.data);
  }
  template <typename F>
  void panels(Matrix<E> scratch, const F& f) const {
    for_each_panel(moves.sides, scratch, [&](int64_t j, Matrix<E> B) {
      moves.B.load(group, j, B);
      f(j, B);
    });
  }
  void store_solution(int64_t j, Matrix<E> X) const {
    moves.X.store(group, j, X);
  }
  void store_residuals(int64_t j, Matrix<V> residuals) const {
    moves.residuals->store(group, j, residuals);
  }
  void store_values(const V* values) const {
    moves.values->store(group, values);
  }
  void store_status(V rank, V info) const {
    moves.rank.store(group, &rank);
    moves.info.store(group, &info);
  }
};

template <typename Plan>
void apply_lstsq(
    const MatrixBatch& A,
    const LeastSquares& job,
    int64_t sweeps) {
  using E = typename Plan::Entry;
  const LstsqTransfers<E> moves(A, job);
  const LstsqWork<E, LstsqTeam<E>, ScratchLayout, kPanel> work(A, job, sweeps);
  for_each_share<E>(
      job.X.count,
      work.scratch_size(),
      work.cost(),
      [&](int64_t first, int64_t end, E* scratch) {
        for_each_group(first, end, scratch, /*stride=*/0, [&](Group group, E*) {
          work({moves, group}, scratch);
        });
      });
}

} // namespace
} // namespace at::native::batched

#endif

namespace at::native {

REGISTER_LANE_KERNEL(lanes_lstsq_stub, apply_lstsq)

} // namespace at::native
