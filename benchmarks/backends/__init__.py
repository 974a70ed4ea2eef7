"""The CPU back end beside OpenBLAS and ONNX Runtime, and the tuners beside each other."""
