#pragma once

// What the batched routes owe to other users of threads.

namespace at::native::batched {

// From now on, a forked child can use threads although its parent has. The
// batched routes start threads for calls that the ops' own kernels run on one,
// and a child of GNU OpenMP waits forever for the threads of its parent.
void protect_forks();

// While one lives, an OpenBLAS that has a thread pool of its own leaves it
// idle. That OpenBLAS cannot tell that it is called from a parallel region, and
// has one thread count for the whole process.
class SerialOpenBlasGuard {
 public:
  SerialOpenBlasGuard();
  SerialOpenBlasGuard(const SerialOpenBlasGuard&) = delete;
  SerialOpenBlasGuard& operator=(const SerialOpenBlasGuard&) = delete;
  ~SerialOpenBlasGuard();
};

} // namespace at::native::batched
