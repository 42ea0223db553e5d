"""scikit-learn estimators -> ONNX."""
