// A library of its own, which adds its kernels to the stubs of the first.
#include <ATen/native/cuda/linalg_batched/GpuRouting.cpp>

#include <ATen/native/cuda/linalg_batched/CholeskyKernel.cu>
#include <ATen/native/cuda/linalg_batched/LuKernel.cu>
#include <ATen/native/cuda/linalg_batched/QrKernel.cu>
#include <ATen/native/cuda/linalg_batched/SpectralKernel.cu>
