"""From a flow's measurements to a score and a decision."""
