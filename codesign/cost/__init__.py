"""Cycles, traffic, energy, resources and lower bounds, as pure functions."""
