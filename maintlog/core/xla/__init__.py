"""Work for the compiler: forms of common operations that XLA compiles or runs quickly."""
