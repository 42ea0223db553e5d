"""Trained object -> ONNX -> graph, with a folder for each framework, imported on use."""
