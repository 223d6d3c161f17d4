"""Sources that keep coming: followed files, live packets, and Redis Streams."""
