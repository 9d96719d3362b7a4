"""The fused engine for CPUs, compiled with numba."""
