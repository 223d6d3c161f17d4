"""The one way in for flows, for training and for serving."""

from flowsieve.flows.batch import Flows
from flowsieve.flows.schema import Matrix, Schema

__all__ = ["Flows", "Matrix", "Schema"]
