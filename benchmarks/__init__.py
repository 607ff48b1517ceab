"""Speed, memory and quality, beside peers in the same run. `make bench` runs them all."""
