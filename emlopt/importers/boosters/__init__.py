"""LightGBM and XGBoost models -> ONNX."""
