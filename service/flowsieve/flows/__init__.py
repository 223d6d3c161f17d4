"""What a flow is: the flow table, a source's measurements, and facts about their columns."""

from flowsieve.flows.batch import Flows
from flowsieve.flows.schema import Matrix, Schema

__all__ = ["Flows", "Matrix", "Schema"]
