// The hook of lstsq.
#include "Devices.h"
#include "Structured.h"

#include <ATen/native/linalg_batched/lstsq/Lstsq.h>
#include <ATen/ops/linalg_lstsq_native.h>

namespace aten_overlay {
namespace {

namespace batched = at::native::batched;

std::tuple<Tensor&, Tensor&, Tensor&, Tensor&> linalg_lstsq_out(
    const Tensor& A,
    const Tensor& B,
    std::optional<double> rcond,
    std::optional<std::string_view> driver,
    Tensor& X,
    Tensor& residuals,
    Tensor& rank,
    Tensor& singular_values) {
  if (is_on() &&
      batched::try_lstsq(
          A, B, rcond, driver, X, residuals, rank, singular_values)) {
    return {X, residuals, rank, singular_values};
  }
  return at::native::linalg_lstsq_out(
      A, B, rcond, driver, X, residuals, rank, singular_values);
}

const Installer lstsq_installer([] {
  Devices().impl("linalg_lstsq.out", TORCH_FN(linalg_lstsq_out));
});

} // namespace
} // namespace aten_overlay
