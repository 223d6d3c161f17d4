"""CSV, JSON, Arrow, Parquet and packets, read into cells and then into flows."""
