"""Verdicts, and what they change at once: the anomaly bank, exceptions and the review queue."""
