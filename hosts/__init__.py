"""The driver. It needs only NumPy, Pillow and pynq, and runs on Python 3.8."""
