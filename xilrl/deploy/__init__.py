"""Taking a controller out of Python: C, FMU, ONNX and TensorFlow Lite."""
