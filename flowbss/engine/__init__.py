"""Schedule, compile, run, checkpoint and sweep. It knows no node by name."""
