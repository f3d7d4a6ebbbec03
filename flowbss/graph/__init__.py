"""From YAML to a checked graph. It knows no node by name."""
