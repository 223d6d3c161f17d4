"""Recent flows on disk, flagged or not, and a sample of them to train on."""
