"""Flows that arrive through a Redis stream."""
