#pragma once
#include <cstdint>
namespace at::native::batched {
constexpr int64_t kSizeTiers[] = {4, 8, 16, 24, 32, 48, 64};
constexpr int kManyRightHandSides = 7;
constexpr int16_t kNever = 32767;
constexpr int16_t kSmallestBatch[3][8][4][7] = {};
} // namespace at::native::batched
