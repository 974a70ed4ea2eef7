"""Readers of what Vitis HLS and Vivado write."""
