"""Everything that uses the internals of Numba or LLVM."""
