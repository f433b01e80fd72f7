// The kernels that take longest to compile.
#include <ATen/native/cpu/BatchedLuKernel.cpp>
#include <ATen/native/cpu/BatchedTransferKernel.cpp>
