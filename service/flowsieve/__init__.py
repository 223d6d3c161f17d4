"""Flowsieve: a streaming network intrusion detector."""

import os

# ONNX Runtime reports telemetry unless this is set before it is first imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
