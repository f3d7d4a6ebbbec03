"""Many runs of one graph: over a grid of values, named variants, recordings and seeds."""
