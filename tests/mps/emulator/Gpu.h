#pragma once

#include <cstddef>

// Runs a Metal kernel that was compiled as C++. See docs/gpu.md.

namespace emulator {

struct uint3 {
  unsigned x, y, z;
};

enum Space { kDevice = 1, kThreadgroup = 2 };

// Named as the attributes of a kernel's parameters.
struct Builtins {
  uint3 thread_position_in_grid, threads_per_threadgroup;
};

struct Kernel {
  const char* name;
  void (*run)(Builtins);
};

struct Buffer {
  void* data;
  size_t size;
};

constexpr unsigned kBuffers = 31;

struct Dispatch {
  const Kernel* kernel;
  Buffer buffers[kBuffers];
  uint3 grid, group;
};

// The barrier on `line` orders only `spaces`, or is skipped if that is -1.
struct Sabotage {
  int line, spaces;
};

// Generated from the shader. The last has no name.
extern const Kernel kernels[];

// Throws on a data race, an access out of bounds or a divergent barrier.
void run(const Dispatch& dispatch, Sabotage sabotage);

// For the running kernel.
void* buffer(unsigned index);
void barrier(int spaces, int line);

} // namespace emulator
