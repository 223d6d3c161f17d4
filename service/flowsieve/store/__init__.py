"""What outlives a process and is shared between replicas: one protocol, on SQLite or Redis."""

from flowsieve.store.protocol import Draft, Record, Store

__all__ = ["Draft", "Record", "Store"]
