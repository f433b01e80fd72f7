// The other lane kernels.
#include <ATen/native/cpu/BatchedBmmKernel.cpp>
#include <ATen/native/cpu/BatchedCholeskyKernel.cpp>
#include <ATen/native/cpu/BatchedEighKernel.cpp>
#include <ATen/native/cpu/BatchedLstsqKernel.cpp>
#include <ATen/native/cpu/BatchedQrKernel.cpp>
#include <ATen/native/cpu/BatchedSvdKernel.cpp>
#include <ATen/native/cpu/BatchedTriangularKernel.cpp>
