"""Runs a project in C simulation or in Verilator."""
