"""EA-NET, the two-level ensemble of Soni, Prabakar and Upadhyay (2022)."""
