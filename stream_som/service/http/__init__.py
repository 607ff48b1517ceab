"""Metrics, health, the live page and look-ups."""
