"""The overlay's kernels, compiled for an installed stock torch and hooked into it."""
