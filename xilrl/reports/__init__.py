"""One self-contained HTML page about one run or many, which `writer.py` starts from, and the TensorBoard log."""
