"""The built-in nodes. Every Node class in a module of this package is found by its name."""
