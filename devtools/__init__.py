"""Real servers on loopback, for `make kafka`, `make stack`, the tests and the benchmarks."""
