"""Code for GPUs: one schedule, as CUDA or as OpenCL."""
