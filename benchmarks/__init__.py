"""Stepwell beside ONNX Runtime and OpenVINO: `python -m benchmarks`."""
