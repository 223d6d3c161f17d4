"""The detections that need no labels, on real days and in a simulated office."""
