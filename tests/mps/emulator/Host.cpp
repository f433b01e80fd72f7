// The patch's host code, over the pin's MetalShaderLibrary.h as implemented by
// the emulator. It takes the place of the installed torch's CPU kernels.
#include <ATen/native/mps/operations/Lu.mm>

#include <torch/library.h>

#include <cstring>

#include "Gpu.h"

namespace {

uint64_t thread_limit = 0;
emulator::Sabotage sabotage;
int dispatches = 0;
bool switched_on = true;

// What the command encoder holds.
emulator::Dispatch encoded;
std::vector<char> bytes[emulator::kBuffers];
bool in_command_block = false;

emulator::uint3 as_uint3(c10::ArrayRef<uint64_t> sizes) {
  TORCH_CHECK(sizes.size() == 3 && c10::multiply_integers(sizes) > 0);
  return {unsigned(sizes[0]), unsigned(sizes[1]), unsigned(sizes[2])};
}

template <typename Stub>
void redirect(Stub& stub, bool on) {
  stub.impl.cpu_dispatch_ptr = on ? stub.impl.mps_dispatch_ptr : nullptr;
}

void redirect_all(bool on) {
  redirect(at::native::lu_factor_stub, on);
  redirect(at::native::lu_solve_stub, on);
  redirect(at::native::unpack_pivots_stub, on);
}

// These give nothing if the call is left to Apple's kernel.
TORCH_LIBRARY(mps_emulator, m) {
  using at::Tensor;
  using Results = std::vector<Tensor>;
  m.def("lu_factor", [](const Tensor& A) {
    Tensor LU = A.new_empty({0}), pivots = A.new_empty({0}, at::kInt);
    return at::native::mps::try_lu_factor_by_shader(A, true, LU, pivots)
        ? Results{LU, pivots}
        : Results{};
  });
  m.def("inv", [](const Tensor& A, bool check_errors) {
    const Tensor X = at::empty_like(A),
                 info = A.new_empty(A.sizes().slice(0, A.dim() - 2), at::kInt);
    return at::native::mps::try_inv_by_shader(A, check_errors, X, info)
        ? Results{X, info}
        : Results{};
  });
}

} // namespace

// With the switch off, Lu.mm calls the CPU's stubs, which have to be real then.
bool at::native::batched::unproven_gpu_routes() {
  if (!switched_on) {
    redirect_all(false);
  }
  return switched_on;
}

extern "C" C10_EXPORT void start(int threads, int line, int spaces, bool on) {
  switched_on = on;
  thread_limit = threads;
  sabotage = {line, spaces};
  dispatches = 0;
  redirect_all(true);
}

// Returns the number of dispatches since start().
extern "C" C10_EXPORT int stop() {
  redirect_all(false);
  return dispatches;
}

namespace at::native::mps {

MetalShaderLibrary& MetalShaderLibrary::getBundledLibrary() {
  static MetalShaderLibrary library("");
  return library;
}

MetalShaderLibrary::~MetalShaderLibrary() = default;

MTLLibrary_t MetalShaderLibrary::getLibrary() {
  return const_cast<emulator::Kernel*>(emulator::kernels);
}

MTLLibrary_t MetalShaderLibrary::getLibrary(
    const std::initializer_list<std::string>&) {
  TORCH_CHECK(false, "The bundled library has no parameters");
}

std::shared_ptr<MetalKernelFunction> MetalShaderLibrary::getKernelFunction(
    const std::string& name) {
  auto* kernel = static_cast<emulator::Kernel*>(getLibrary());
  while (kernel->name && kernel->name != name) {
    ++kernel;
  }
  TORCH_CHECK(kernel->name, "The shader has no kernel ", name);
  return std::make_shared<MetalKernelFunction>(kernel);
}

MetalKernelFunction::MetalKernelFunction(MTLComputePipelineState_t kernel)
    : cps(kernel) {}

MetalKernelFunction::~MetalKernelFunction() = default;

uint64_t MetalKernelFunction::getMaxThreadsPerThreadgroup() const {
  return thread_limit;
}

void MetalKernelFunction::runCommandBlock(std::function<void()> block) {
  in_command_block = true;
  block();
  in_command_block = false;
  encoder = nullptr;
}

void MetalKernelFunction::startEncoding() {
  TORCH_CHECK(in_command_block);
  encoded = {static_cast<emulator::Kernel*>(cps), {}, {}, {}};
  encoder = &encoded;
}

void MetalKernelFunction::setArg(unsigned index, const TensorBase& tensor) {
  TORCH_CHECK(encoder && tensor.is_non_overlapping_and_dense());
  encoded.buffers[index] = {tensor.data_ptr(), tensor.nbytes()};
}

void MetalKernelFunction::setArg(
    unsigned index,
    const void* data,
    uint64_t size) {
  TORCH_CHECK(encoder && size > 0 && size <= 4096);
  bytes[index].resize(size);
  encoded.buffers[index] = {std::memcpy(bytes[index].data(), data, size), size};
}

void MetalKernelFunction::dispatch(
    c10::ArrayRef<uint64_t> grid,
    c10::OptionalArrayRef<uint64_t> group) {
  TORCH_CHECK(encoder);
  TORCH_CHECK(uint64_t(c10::multiply_integers(group.value())) <= thread_limit);
  encoded.grid = as_uint3(grid);
  encoded.group = as_uint3(*group);
  ++dispatches;
  emulator::run(encoded, sabotage);
}

} // namespace at::native::mps
