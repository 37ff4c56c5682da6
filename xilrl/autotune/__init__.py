"""Finding a plant's settings by trying it: what its controller must remember, how far to look and how to explore."""
