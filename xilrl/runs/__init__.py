"""What a run stores: its config, checkpoints, episodes, metrics and status."""
