#pragma once

#include <cstdint>

namespace at::native::batched {

constexpr int64_t kSizeTiers[] = {4, 8, 16, 24, 32, 48, 64};
constexpr int kTiers = sizeof(kSizeTiers) / sizeof(kSizeTiers[0]);
constexpr int16_t kNever = -1;
constexpr int16_t kSmallestBatch[3][7][4][kTiers] = {};

} // namespace at::native::batched
