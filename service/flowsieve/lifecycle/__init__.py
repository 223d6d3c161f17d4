"""From logged flows and verdicts to a new model in service, and back."""
