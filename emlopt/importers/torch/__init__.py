"""torch modules -> ONNX."""
