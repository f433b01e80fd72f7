#pragma once

// emulator::launch raises by itself.
#define C10_CUDA_KERNEL_LAUNCH_CHECK()
