"""A bundle of ONNX graphs, and the predictor that runs it on a batch."""
