"""Trained object -> ONNX, one file a framework."""
