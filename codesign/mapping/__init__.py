"""Intrinsic matching and tiling."""
