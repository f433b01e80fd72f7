// Times the linear algebra of a process, for `aten-overlay run --report`. The
// totals are written after each call, so they outlive a worker that is killed
// or that skips its exit handlers. dropin/report.py reads them.
#include <ATen/core/Tensor.h>
#include <ATen/native/linalg_batched/routing/Routing.h>
#include <ATen/record_function.h>
#include <c10/util/accumulate.h>
#include <torch/library.h>

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <mutex>
#include <optional>
#include <string_view>
#include <unordered_map>

namespace aten_overlay::report {
namespace {

namespace batched = at::native::batched;
using Clock = std::chrono::steady_clock;

struct Slot {
  int64_t calls, nanoseconds;
  // The op, dtype, shapes, batch, route and reason, with tabs between them.
  char key[496];
};

class Totals {
 public:
  static inline std::string folder;
  // A forked child starts a file of its own.
  static inline std::atomic<Totals*> current{nullptr};

  void add(std::string key, int64_t nanoseconds) {
    const std::lock_guard<std::mutex> lock(mutex_);
    if (totals_.size() >= kSlots - 1 && !totals_.count(key)) {
      key = "(further shapes)\t\t\t0\tmixed\t";
    }
    Total& total =
        totals_.try_emplace(key, Total{totals_.size()}).first->second;
    Slot slot{total.calls += 1, total.nanoseconds += nanoseconds, {}};
    key.copy(slot.key, sizeof(slot.key));
    if (!has_failed_ && !write(slot, total.index)) {
      has_failed_ = true;
      unlink((folder + "/complete").c_str());
    }
  }

 private:
  static constexpr size_t kSlots = 1 << 14;

  struct Total {
    size_t index;
    int64_t calls = 0, nanoseconds = 0;
  };

  // A mapped file would be quicker, but a store to it raises SIGBUS once the
  // disk is full. No descriptor is kept, since the program may close and reuse
  // those that it does not know.
  bool write(const Slot& slot, size_t index) {
    if (path_.empty()) {
      path_ = folder + "/totals-XXXXXX";
      close(mkstemp(path_.data()));
    }
    const int file = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
    const auto written = pwrite(file, &slot, sizeof slot, index * sizeof slot);
    close(file);
    return written == sizeof slot;
  }

  std::mutex mutex_;
  std::unordered_map<std::string, Total> totals_;
  std::string path_;
  bool has_failed_ = false;
};

// The call that a thread is timing. That is the outermost op of linear algebra
// that it is in, or else any op that has taken one of our routes.
struct Call {
  // The op's name comes before this in the key.
  std::string what;
  int depth;
  std::string route = "stock",
              reason = "the overlay has no route for this call";
  int weight = 0;
  Clock::time_point start = Clock::now();
};
thread_local std::optional<Call> call;
// The number of ops and autograd nodes that this thread is in.
thread_local int depth = 0;

void start_call(at::ScalarType dtype, std::string_view shapes, int64_t batch) {
  const std::string name(c10::getDtypeNames(dtype).first);
  call = Call{c10::str(name, "\t", shapes.substr(0, 200), "\t", batch), depth};
}

// As in explain(): a fold counts most, then the first route other than stock.
void note_route(
    const batched::Problem& problem,
    batched::Route route,
    const char* reason,
    int64_t threshold) {
  const bool is_stock = route == batched::Route::Stock;
  if (!call && !is_stock && depth > 0) {
    start_call(
        problem.dtype,
        c10::str(problem.rows, "x", problem.cols),
        problem.batch);
  } else if (!call || problem.op->is_minor) {
    return;
  }
  const int weight = route == batched::Route::Folded ? 3 : is_stock ? 1 : 2;
  if (weight > call->weight) {
    call->weight = weight;
    call->route = batched::kRouteNames[static_cast<int>(route)];
    call->reason =
        reason + (threshold ? std::to_string(threshold) : std::string());
  }
}

// Removes the prefix, and says whether it was there.
bool drop(std::string_view& name, std::string_view prefix) {
  const bool found = name.substr(0, prefix.size()) == prefix;
  name.remove_prefix(found ? prefix.size() : 0);
  return found;
}

bool drop_linalg(std::string_view& name) {
  return drop(name, "linalg_") || drop(name, "_linalg_");
}

// Whether an op or an autograd node is listed even if it stays on stock.
bool is_linear_algebra(std::string_view name) {
  if (!drop(name, "aten::")) {
    return drop(name, "Linalg") || drop(name, "Cholesky");
  }
  if (drop_linalg(name)) {
    // The last two pass their matrices on to ops that may be listed.
    return name != "vector_norm" && name != "diagonal" &&
        name != "check_errors" && name != "norm" && name != "matrix_norm";
  }
  const auto& ops = batched::declared_ops();
  return std::any_of(ops.begin(), ops.end(), [&](const batched::Op& op) {
    return !op.is_minor && (name == op.name || name == op.alias);
  });
}

std::unique_ptr<at::ObserverContext> enter(const at::RecordFunction& function) {
  ++depth;
  if (call || !is_linear_algebra(function.name())) {
    return nullptr;
  }
  std::optional<at::ScalarType> dtype;
  std::string shapes;
  int64_t batch = 1;
  for (const c10::IValue& value : function.inputs()) {
    if (!value.isTensor() || !value.toTensor().defined()) {
      continue;
    }
    const at::Tensor& tensor = value.toTensor();
    // A tensor that is being traced may have no sizes.
    if (tensor.key_set().has(c10::DispatchKey::Python) || tensor.is_meta() ||
        tensor.is_nested()) {
      return nullptr;
    }
    const auto sizes = tensor.sizes();
    const size_t batch_dims = sizes.size() - std::min<size_t>(sizes.size(), 2);
    batch = std::max(batch, c10::multiply_integers(sizes.slice(0, batch_dims)));
    shapes +=
        (shapes.empty() ? "" : ", ") + c10::Join("x", sizes.slice(batch_dims));
    dtype = dtype.value_or(tensor.scalar_type());
  }
  if (dtype) {
    start_call(*dtype, shapes, batch);
  }
  return nullptr;
}

void leave(const at::RecordFunction& function, at::ObserverContext*) {
  if (call && call->depth == depth) {
    const std::chrono::nanoseconds time = Clock::now() - call->start;
    std::string_view name = function.name();
    drop(name, "aten::");
    drop(name, "batched_linalg::");
    drop_linalg(name);
    Totals::current.load()->add(
        c10::str(name, "\t", call->what, "\t", call->route, "\t", call->reason),
        time.count());
    call.reset();
  }
  --depth;
}

void report_to(const std::string& folder) {
  if (Totals::current) {
    return;
  }
  Totals::folder = folder;
  const auto start_file = [] { Totals::current = new Totals; };
  start_file();
  pthread_atfork(/*prepare=*/nullptr, /*parent=*/nullptr, start_file);
  batched::set_route_observer(&note_route);
  at::addGlobalCallback(
      at::RecordFunctionCallback(&enter, &leave)
          .needsInputs(true)
          .scopes(
              {at::RecordScope::FUNCTION, at::RecordScope::BACKWARD_FUNCTION}));
}

// For a call that is timed in Python. The key is that of a Slot.
void report_call(const std::string& key, int64_t nanoseconds) {
  if (Totals* const totals = Totals::current.load()) {
    totals->add(key, nanoseconds);
  }
}

TORCH_LIBRARY_FRAGMENT(aten_overlay, m) {
  m.def("report_call", &report_call);
  m.def("report_to", &report_to);
}

} // namespace
} // namespace aten_overlay::report
