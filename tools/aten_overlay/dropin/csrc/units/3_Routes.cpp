// The routes, the hooks and the folding. Sources that forbid operators come
// last.
#include <ATen/native/BatchedBmm.cpp>
#include <ATen/native/BatchedCholesky.cpp>
#include <ATen/native/BatchedControls.cpp>
#include <ATen/native/BatchedEigh.cpp>
#include <ATen/native/BatchedEighLapack.cpp>
#include <ATen/native/BatchedGpuSwitch.cpp>
#include <ATen/native/BatchedLstsq.cpp>
#include <ATen/native/BatchedLu.cpp>
#include <ATen/native/BatchedLuLarge.cpp>
#include <ATen/native/BatchedMultiDot.cpp>
#include <ATen/native/BatchedQr.cpp>
#include <ATen/native/BatchedSvd.cpp>
#include <ATen/native/BatchedTriangular.cpp>
#include <ATen/native/FoldedBatch.cpp>
#include <ATen/native/SharedMatrix.cpp>

#include <ATen/native/BatchedLstsqLarge.cpp>
#include <ATen/native/BatchedRouting.cpp>
#include <ATen/native/BatchedThreads.cpp>
