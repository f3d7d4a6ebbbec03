"""Digital links and their receivers."""
