// A library of its own, which adds its kernels to the stubs of the first.
#include <ATen/native/cuda/BatchedGpuRouting.cpp>

#include <ATen/native/cuda/BatchedCholeskyKernel.cu>
#include <ATen/native/cuda/BatchedLuKernel.cu>
#include <ATen/native/cuda/BatchedQrKernel.cu>
#include <ATen/native/cuda/BatchedSpectralKernel.cu>
