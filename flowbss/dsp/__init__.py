"""Mathematics that nodes share. It knows nothing of graphs."""
