"""The edges around the engine: HTTP, the stream worker, background jobs and outputs."""
