// The kernels that take longest to compile.
#include <ATen/native/cpu/linalg_batched/LuKernel.cpp>
#include <ATen/native/cpu/linalg_batched/Transfer.cpp>
