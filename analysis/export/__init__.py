"""The trained analysis as one ONNX model, from features and event numbers to scores and the bin."""
