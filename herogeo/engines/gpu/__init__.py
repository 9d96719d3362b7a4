"""The fused engine for CUDA, written in Triton."""
