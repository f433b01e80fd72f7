// Times the linear algebra of a process, for `aten-overlay run --report`. The
// totals lie in a mapped file, so they outlive a worker that is killed or that
// skips its exit handlers. dropin/report.py reads it.
#include <ATen/core/Tensor.h>
#include <ATen/native/linalg_batched/routing/Routing.h>
#include <ATen/record_function.h>
#include <c10/util/accumulate.h>
#include <torch/library.h>

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <mutex>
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
    if (!slots_ && !open()) {
      return;
    }
    if (index_.size() >= kSlots - 1 && !index_.count(key)) {
      key = "(further shapes)\t\t\t0\tmixed\t";
    }
    const auto [place, is_new] = index_.try_emplace(key, index_.size());
    Slot& slot = slots_[place->second];
    if (is_new) {
      key.copy(slot.key, sizeof(slot.key));
    }
    slot.calls += 1;
    slot.nanoseconds += nanoseconds;
  }

 private:
  static constexpr size_t kSlots = 1 << 14;

  // This fails in a process that outlives the report, and its folder.
  bool open() {
    std::string name = folder + "/XXXXXX";
    const int file = mkstemp(name.data());
    if (file < 0) {
      return false;
    }
    constexpr size_t kBytes = kSlots * sizeof(Slot);
    void* const memory = ftruncate(file, kBytes) == 0
        ? mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
        : MAP_FAILED;
    close(file);
    slots_ = memory == MAP_FAILED ? nullptr : static_cast<Slot*>(memory);
    return slots_ != nullptr;
  }

  std::mutex mutex_;
  std::unordered_map<std::string, size_t> index_;
  Slot* slots_ = nullptr;
};

// The outermost op of linear algebra that a thread is in.
struct Call : at::ObserverContext {
  std::string what, route = "stock",
                    reason = "the overlay has no route for this call";
  int weight = 0;
  Clock::time_point start;
};
thread_local Call* current_call = nullptr;

// As in explain(): a fold counts most, then the first route other than stock.
void note_route(
    const batched::Problem& problem,
    batched::Route route,
    const char* reason,
    int64_t threshold) {
  const bool is_stock = route == batched::Route::Stock;
  const int weight = route == batched::Route::Folded ? 3 : is_stock ? 1 : 2;
  if (current_call && !problem.op->is_minor && weight > current_call->weight) {
    current_call->weight = weight;
    current_call->route = batched::kRouteNames[static_cast<int>(route)];
    current_call->reason =
        reason + (threshold ? std::to_string(threshold) : std::string());
  }
}

// The name under which an op or an autograd node is listed, or nothing.
std::string_view listed_name(std::string_view name) {
  const auto drop = [&](std::string_view prefix) {
    const bool found = name.substr(0, prefix.size()) == prefix;
    name.remove_prefix(found ? prefix.size() : 0);
    return found;
  };
  const std::string_view whole = name;
  if (!drop("aten::")) {
    return drop("Linalg") || drop("Cholesky") ? whole : "";
  }
  if (drop("linalg_") || drop("_linalg_")) {
    // The last of these passes its matrices on to ops that are listed.
    const bool is_other = name == "vector_norm" || name == "diagonal" ||
        name == "check_errors" || name == "norm";
    return is_other ? "" : name;
  }
  for (const std::string_view other :
       {"matmul",
        "bmm",
        "baddbmm",
        "mm",
        "addmm",
        "cholesky",
        "cholesky_solve",
        "cholesky_inverse",
        "triangular_solve",
        "geqrf",
        "ormqr"}) {
    if (name == other) {
      return name;
    }
  }
  return "";
}

std::unique_ptr<at::ObserverContext> enter(const at::RecordFunction& function) {
  const std::string_view name = listed_name(function.name());
  if (current_call || name.empty()) {
    return nullptr;
  }
  std::string dtype, shapes;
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
    if (dtype.empty()) {
      dtype = c10::getDtypeNames(tensor.scalar_type()).first;
    }
  }
  auto call = std::make_unique<Call>();
  call->what =
      c10::str(name, "\t", dtype, "\t", shapes.substr(0, 200), "\t", batch);
  current_call = call.get();
  call->start = Clock::now();
  return call;
}

void leave(const at::RecordFunction&, at::ObserverContext* context) {
  if (const auto* call = static_cast<Call*>(context)) {
    const std::chrono::nanoseconds time = Clock::now() - call->start;
    current_call = nullptr;
    Totals::current.load()->add(
        c10::str(call->what, "\t", call->route, "\t", call->reason),
        time.count());
  }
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

TORCH_LIBRARY_FRAGMENT(aten_overlay, m) {
  m.def("report_to", &report_to);
}

} // namespace
} // namespace aten_overlay::report
