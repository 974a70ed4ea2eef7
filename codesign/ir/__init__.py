"""Operators, graphs, quantisation and the integer reference."""
