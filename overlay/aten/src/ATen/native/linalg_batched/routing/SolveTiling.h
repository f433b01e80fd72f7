#pragma once

#include <ATen/native/linalg_batched/kernels/TiledSolve.h>
#include <ATen/native/linalg_batched/routing/Routing.h>

namespace at::native::batched {

// Records the right-hand sides of a call whose op can solve in tiles. See
// Note [Solving in tiles].
void set_right_hand_sides(Problem& problem, int64_t count);

} // namespace at::native::batched
