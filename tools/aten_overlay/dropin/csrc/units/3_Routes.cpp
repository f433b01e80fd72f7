// The routes, the hooks and the folding. Sources that forbid operators come
// last.
#include <ATen/native/linalg_batched/hooks/Bmm.cpp>
#include <ATen/native/linalg_batched/hooks/Cholesky.cpp>
#include <ATen/native/linalg_batched/routing/Controls.cpp>
#include <ATen/native/linalg_batched/hooks/Eigh.cpp>
#include <ATen/native/linalg_batched/lapack/LargeEigh.cpp>
#include <ATen/native/linalg_batched/routing/GpuSwitch.cpp>
#include <ATen/native/linalg_batched/hooks/Lstsq.cpp>
#include <ATen/native/linalg_batched/hooks/Lu.cpp>
#include <ATen/native/linalg_batched/lapack/LargeLu.cpp>
#include <ATen/native/linalg_batched/hooks/MultiDot.cpp>
#include <ATen/native/linalg_batched/hooks/Qr.cpp>
#include <ATen/native/linalg_batched/hooks/Svd.cpp>
#include <ATen/native/linalg_batched/hooks/Triangular.cpp>
#include <ATen/native/linalg_batched/folding/FoldedBatch.cpp>
#include <ATen/native/linalg_batched/hooks/SharedMatrix.cpp>

#include <ATen/native/linalg_batched/lapack/LargeLstsq.cpp>
#include <ATen/native/linalg_batched/routing/Routing.cpp>
#include <ATen/native/linalg_batched/lapack/Threads.cpp>
