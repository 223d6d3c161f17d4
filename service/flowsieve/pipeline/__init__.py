"""The one way through: reader, score, threshold, incident, outputs.

HTTP and Redis Streams are thin edges around `Service`. Nothing here imports FastAPI or Redis.
"""
