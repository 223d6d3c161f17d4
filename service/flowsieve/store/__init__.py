"""What outlives a process and is shared between replicas: one protocol, on SQLite or Redis."""

from flowsieve.store.protocol import Record, Store, Transaction

__all__ = ["Record", "Store", "Transaction"]
