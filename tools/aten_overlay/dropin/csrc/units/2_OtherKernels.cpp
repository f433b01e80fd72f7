// The other lane kernels.
#include <ATen/native/cpu/linalg_batched/BmmKernel.cpp>
#include <ATen/native/cpu/linalg_batched/CholeskyKernel.cpp>
#include <ATen/native/cpu/linalg_batched/EighKernel.cpp>
#include <ATen/native/cpu/linalg_batched/LstsqKernel.cpp>
#include <ATen/native/cpu/linalg_batched/QrKernel.cpp>
#include <ATen/native/cpu/linalg_batched/SvdKernel.cpp>
#include <ATen/native/cpu/linalg_batched/TriangularKernel.cpp>
