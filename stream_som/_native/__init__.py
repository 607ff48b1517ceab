"""What kernels stand on: compiling, arrays, strings and hash tables."""
