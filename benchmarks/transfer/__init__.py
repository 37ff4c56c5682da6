"""The study behind docs/transfer.md: `python -m benchmarks.transfer [FOLDER]`."""
