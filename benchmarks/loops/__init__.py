"""`codesign loops` on PolyBench. See __main__.py for the commands."""
