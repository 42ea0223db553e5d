"""ONNX files and objects."""
