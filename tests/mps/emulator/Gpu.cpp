// Threads are fibers, and each runs until its next barrier. The shader is
// compiled with -fsanitize=thread, whose hooks are defined here, so that every
// load and store is checked whatever the order of the threads.
#include "Gpu.h"

#include <ucontext.h>
#ifdef __x86_64__
#include <pmmintrin.h>
#endif

#include <algorithm>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

extern "C" char __start_threadgroup_memory[], __stop_threadgroup_memory[];

namespace emulator {
namespace {

constexpr int kNobody = -1, kSeveral = -2;
constexpr size_t kWord = 4, kStackSize = 1 << 16;

// `epoch` counts the group's barriers that order the memory in question.
struct Access {
  int group = kNobody, thread = kNobody, epoch = 0;

  bool precedes(const Access& next) const {
    return group == kNobody ||
        (group == next.group && (thread == next.thread || epoch < next.epoch));
  }
};

struct History {
  Access write, read;
};

struct Region {
  const char *begin, *end;
  std::vector<History> words;

  Region(const void* data, size_t size)
      : begin(static_cast<const char*>(data)),
        end(begin + size),
        words(size / kWord) {}

  bool holds(const char* address, size_t size) const {
    return begin <= address && address + size <= end;
  }
};

struct Fiber {
  ucontext_t context;
  char stack[kStackSize];
  int thread, line, spaces;
};

struct State {
  const Dispatch& dispatch;
  Sabotage sabotage;
  std::vector<Region> buffers = {};
  std::vector<Region> threadgroup_memory = {};
  int group = 0, device_epoch = 0, threadgroup_epoch = 0;
  uint3 origin = {}, size = {};
  unsigned started = 0;
  Fiber* running = nullptr;
  std::vector<Fiber*> waiting = {};
  ucontext_t scheduler = {};
  const char* fault = nullptr;

  unsigned threads() const {
    return size.x * size.y * size.z;
  }
};

State* state;

// Abandons the running fiber.
void fail(const char* fault) {
  state->fault = fault;
  setcontext(&state->scheduler);
}

void record(History& history, Access now, bool is_write) {
  if (!history.write.precedes(now) ||
      (is_write && !history.read.precedes(now))) {
    fail("a data race");
  }
  if (is_write) {
    history.write = now;
  } else if (history.read.precedes(now)) {
    history.read = now;
  } else {
    const int group = history.read.group == now.group ? now.group : kSeveral;
    history.read = {group, kSeveral, now.epoch};
  }
}

void access(const void* pointer, size_t size, bool is_write) {
  const auto* address = static_cast<const char*>(pointer);
  const Fiber& fiber = *state->running;
  if (fiber.stack <= address && address < fiber.stack + kStackSize) {
    return;
  }
  for (const bool in_device : {true, false}) {
    const int epoch =
        in_device ? state->device_epoch : state->threadgroup_epoch;
    for (auto& region :
         in_device ? state->buffers : state->threadgroup_memory) {
      if (!region.holds(address, size)) {
        continue;
      }
      for (size_t byte = 0; byte < size; byte += kWord) {
        auto& history = region.words[(address - region.begin + byte) / kWord];
        if (!in_device && !is_write && history.write.group == kNobody) {
          fail("a read of unwritten threadgroup memory");
        }
        record(history, {state->group, fiber.thread, epoch}, is_write);
      }
      return;
    }
  }
  fail("an access out of bounds");
}

// A fiber goes on to another thread once its own has finished.
void run_threads() {
#ifdef __x86_64__
  // Metal may flush subnormal numbers. The setting ends with the fiber.
  _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
  _MM_SET_DENORMALS_ZERO_MODE(_MM_DENORMALS_ZERO_ON);
#endif
  while (state->started < state->threads()) {
    const unsigned i = state->running->thread = state->started++;
    const uint3 origin = state->origin, size = state->size;
    const uint3 position{
        origin.x + i % size.x,
        origin.y + i / size.x % size.y,
        origin.z + i / size.x / size.y};
    state->dispatch.kernel->run({position, size});
  }
}

void raise_if(bool condition, const char* fault) {
  if (condition) {
    throw std::runtime_error(
        std::string(state->dispatch.kernel->name) + " has " + fault);
  }
}

void resume(Fiber* fiber) {
  state->running = fiber;
  swapcontext(&state->scheduler, &fiber->context);
  raise_if(state->fault != nullptr, state->fault);
}

void run_group() {
  static std::vector<std::unique_ptr<Fiber>> fibers;
  state->started = 0;
  state->threadgroup_memory = {Region(
      __start_threadgroup_memory,
      __stop_threadgroup_memory - __start_threadgroup_memory)};
  for (size_t i = 0; state->started < state->threads(); ++i) {
    if (i == fibers.size()) {
      fibers.push_back(std::make_unique<Fiber>());
    }
    Fiber& fiber = *fibers[i];
    getcontext(&fiber.context);
    fiber.context.uc_stack = {fiber.stack, 0, kStackSize};
    fiber.context.uc_link = &state->scheduler;
    makecontext(&fiber.context, run_threads, 0);
    resume(&fiber);
  }
  while (!state->waiting.empty()) {
    std::vector<Fiber*> arrived;
    arrived.swap(state->waiting);
    const int line = arrived[0]->line, spaces = arrived[0]->spaces;
    const size_t together =
        std::count_if(arrived.begin(), arrived.end(), [&](auto* f) {
          return f->line == line;
        });
    raise_if(together != state->threads(), "a divergent barrier");
    state->device_epoch += (spaces & kDevice) != 0;
    state->threadgroup_epoch += (spaces & kThreadgroup) != 0;
    std::for_each(arrived.rbegin(), arrived.rend(), resume);
  }
  ++state->group;
}

} // namespace

void run(const Dispatch& dispatch, Sabotage sabotage) {
  State current{dispatch, sabotage};
  state = &current;
  for (const Buffer& buffer : dispatch.buffers) {
    if (buffer.data) {
      current.buffers.emplace_back(buffer.data, buffer.size);
    }
  }
  const uint3 grid = dispatch.grid, group = dispatch.group;
  for (unsigned z = 0; z < grid.z; z += group.z) {
    for (unsigned y = 0; y < grid.y; y += group.y) {
      for (unsigned x = 0; x < grid.x; x += group.x) {
        current.origin = {x, y, z};
        current.size = {
            std::min(group.x, grid.x - x),
            std::min(group.y, grid.y - y),
            std::min(group.z, grid.z - z)};
        run_group();
      }
    }
  }
}

void* buffer(unsigned index) {
  return state->dispatch.buffers[index].data;
}

void barrier(int spaces, int line) {
  if (line == state->sabotage.line) {
    spaces = state->sabotage.spaces;
  }
  if (spaces >= 0) {
    Fiber* fiber = state->running;
    fiber->line = line;
    fiber->spaces = spaces;
    state->waiting.push_back(fiber);
    swapcontext(&fiber->context, &state->scheduler);
  }
}

} // namespace emulator

#define DEFINE_HOOKS(name, is_write)                     \
  void __tsan_##name##4(void* address) {                 \
    emulator::access(address, 4, is_write);              \
  }                                                      \
  void __tsan_##name##8(void* address) {                 \
    emulator::access(address, 8, is_write);              \
  }                                                      \
  void __tsan_##name##16(void* address) {                \
    emulator::access(address, 16, is_write);             \
  }                                                      \
  void __tsan_##name##_range(void* address, long size) { \
    emulator::access(address, size, is_write);           \
  }

extern "C" {
DEFINE_HOOKS(read, false)
DEFINE_HOOKS(write, true)
void __tsan_init() {}
}
