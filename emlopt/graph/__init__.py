"""The graph IR: read from ONNX, evaluated and differentiated in batches."""
