"""From feature values to a score and a decision."""
