"""The triplet scorer of Kale and Thing (2023)."""
