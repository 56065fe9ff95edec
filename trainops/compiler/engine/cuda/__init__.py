"""The `cuda` engine: plans printed as CUDA C, with products through cuBLAS. Only `device` uses CuPy."""
