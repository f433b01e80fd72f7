#pragma once

#include <ATen/native/linalg_batched/algorithms/Solver.h>
#include <ATen/native/linalg_batched/kernels/Plan.h>

#include <tuple>
#include <utility>

// See Note [Kernels and plans].

namespace at::native::batched {

template <typename Solver, typename V, typename Sizes, size_t... I>
BATCHED_INLINE Solver
make_solver(Arena<V>& arena, const Sizes& sizes, std::index_sequence<I...>) {
  return Solver(arena, std::get<I>(sizes)...);
}

// Gives a plan the scratch memory of Solver(arena, sizes...), and launches
// work(solver, slab), whose status goes to `info`.
template <typename Solver, typename Plan, typename Work, typename... Sizes>
void launch_solver(
    Plan& plan,
    const MatrixBatch& info,
    int64_t cost,
    const Work& work,
    Sizes... sizes) {
  using E = typename Plan::Entry;
  using V = real_t<E>;
  Arena<V> counter;
  [[maybe_unused]] const Solver measured(counter, sizes...);
  const Region status = plan.produce(info),
               scratch = plan.add(counter.used / (is_complex_v<E> ? 2 : 1) + 1);
  // A GPU's lambda cannot capture a pack.
  const std::tuple<Sizes...> packed(sizes...);
  using Places = std::index_sequence_for<Sizes...>;
  plan.launch(cost, [=] BATCHED_DEVICE(auto team, E* slab) {
    if (team.leads()) {
      Arena<V> arena{scratch.reals_in(slab)};
      Solver solver = make_solver<Solver>(arena, packed, Places{});
      *status.reals_in(slab) = work(solver, slab).code;
    }
  });
}

} // namespace at::native::batched
