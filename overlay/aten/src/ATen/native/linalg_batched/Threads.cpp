#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/linalg_batched/Threads.h>

#include <mutex>

#ifndef _WIN32
#include <dlfcn.h>
#include <pthread.h>
#endif

namespace at::native::batched {
namespace {

// Which OpenMP and which BLAS a process has is known only once it runs.
template <typename Function>
Function* find_function([[maybe_unused]] const char* name) {
#ifdef _WIN32
  return nullptr;
#else
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
#endif
}

struct OpenBlasPool {
  int (*get_threads)() = find_function<int()>("openblas_get_num_threads");
  void (*set_threads)(int) =
      find_function<void(int)>("openblas_set_num_threads");
  std::mutex mutex;
  int guards = 0, threads_before = 1;

  // Null for any other BLAS, and for an OpenBLAS that is serial or uses OpenMP.
  static OpenBlasPool* get() {
    constexpr int kOwnThreads = 1;
    static auto* const kind = find_function<int()>("openblas_get_parallel");
    static OpenBlasPool pool;
    return kind && kind() == kOwnThreads ? &pool : nullptr;
  }
};

} // namespace

void protect_forks() {
#ifndef _WIN32
  static auto* const end_threads =
      find_function<int(int)>("omp_pause_resource_all");
  static auto* const set_threads =
      find_function<void(int)>("omp_set_num_threads");
  // The parent ends its idle threads, and both processes start new ones when
  // they need them. Before OpenMP 5 that is not possible, and the child works
  // alone.
  [[maybe_unused]] static const int registered = pthread_atfork(
      /*prepare=*/
      [] {
        constexpr int kSoftPause = 1;
        if (end_threads) {
          end_threads(kSoftPause);
        }
      },
      /*parent=*/nullptr,
      /*child=*/
      [] {
        if (!end_threads && set_threads) {
          set_threads(1);
        }
      });
#endif
}

SerialOpenBlasGuard::SerialOpenBlasGuard() {
  if (OpenBlasPool* const pool = OpenBlasPool::get()) {
    const std::lock_guard<std::mutex> lock(pool->mutex);
    if (pool->guards++ == 0) {
      pool->threads_before = pool->get_threads();
      pool->set_threads(1);
    }
  }
}

SerialOpenBlasGuard::~SerialOpenBlasGuard() {
  if (OpenBlasPool* const pool = OpenBlasPool::get()) {
    const std::lock_guard<std::mutex> lock(pool->mutex);
    if (--pool->guards == 0) {
      pool->set_threads(pool->threads_before);
    }
  }
}

} // namespace at::native::batched
