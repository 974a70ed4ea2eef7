"""Code for CPUs: micro-kernels under GotoBLAS's blocking, and plain loops for the rest."""
