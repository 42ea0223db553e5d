"""ONNX -> the graph IR."""
