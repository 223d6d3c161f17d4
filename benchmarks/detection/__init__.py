"""Detection figures: `python -m benchmarks.detection DATA_FOLDER`."""
