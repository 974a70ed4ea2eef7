"""Vitis HLS, Vivado, Yosys and their reports."""
