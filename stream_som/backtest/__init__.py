"""Replaying old logs: the run, its scores, comparisons and synthetic traffic."""
