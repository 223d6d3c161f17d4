"""Simulated traffic for the demo. It is only ever written to a file: nothing is sent."""
