// Puts the GPU's kernels in the place of the drop-in's CPU kernels. Those keep
// only what a GPU is never given: the sizes that no block could hold, and the
// dtypes that have no kernel.
#include <torch/library.h>

#include "Device.h"

#include <map>

namespace emulator {

// By stub, with the calls that were passed on under "too large".
inline std::map<std::string, int64_t> calls{{"too large", 0}};

template <auto* Stub, typename... Args>
bool replace(const char* name, void (*kernel)(Args...)) {
  static const auto on_cpu = Stub->cpu;
  static int64_t& count = calls[name];
  Stub->cuda = kernel;
  Stub->cpu = [](Args... args) {
    try {
      Stub->cuda(args...);
      ++count;
    } catch (const TooMuchSharedMemory&) {
      ++calls["too large"];
      on_cpu(args...);
    } catch (const c10::NotImplementedError&) {
      on_cpu(args...);
    }
  };
  return true;
}

} // namespace emulator

#undef REGISTER_CUDA_DISPATCH
#define REGISTER_CUDA_DISPATCH(name, fn) \
  static const bool name##_replaced =    \
      emulator::replace<&name>(#name, static_cast<decltype(name.cpu)>(fn));

#include <Cuda.cu>

namespace emulator {

namespace batched = at::native::batched;

// What the GPU's router says of a problem: nothing, if it takes it.
std::string obstacle(
    const std::string& op,
    at::ScalarType dtype,
    int64_t batch,
    int64_t rows,
    int64_t cols,
    int64_t sides) {
  const auto& ops = batched::declared_ops();
  const auto which =
      std::find_if(ops.begin(), ops.end(), [&](const auto& other) {
        return other.name == op;
      });
  const char* reason = batched::gpu::find_gpu_obstacle(
      {&*which, dtype, batch, rows, cols, sides});
  return reason ? reason : "";
}

TORCH_LIBRARY(emulator, m) {
  m.def("obstacle", &obstacle);
  m.def("calls", [] {
    c10::Dict<std::string, int64_t> result;
    for (const auto& [name, count] : calls) {
      result.insert(name, count);
    }
    return result;
  });
}

} // namespace emulator
