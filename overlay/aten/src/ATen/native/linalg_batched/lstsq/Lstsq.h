#pragma once

#include <ATen/native/linalg_batched/folding/Level.h>

#include <optional>
#include <string_view>

// The hook of lstsq: see Note [Batched linalg routes].

namespace at::native::batched {

bool try_lstsq(
    const Tensor& A,
    const Tensor& B,
    std::optional<double> rcond,
    std::optional<std::string_view> driver,
    const Tensor& solution,
    const Tensor& residuals,
    const Tensor& rank,
    const Tensor& singular_values);

// See Note [Fold functions].
std::optional<FourTensors> fold_lstsq(
    Level level,
    const Tensor& A,
    const Tensor& B,
    std::optional<double> rcond,
    std::optional<std::string_view> driver);

// Solves for a B that holds vectors, as matrices of one column. Returns nothing
// for any other B. The op's batch rule and its derivatives can take a batch of
// vectors for one matrix.
std::optional<FourTensors> try_lstsq_of_vectors(
    const Tensor& A,
    const Tensor& B,
    std::optional<double> rcond,
    std::optional<std::string_view> driver);

} // namespace at::native::batched
