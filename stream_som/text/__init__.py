"""Strings in flat byte arrays, where kernels can work on them without Python."""
