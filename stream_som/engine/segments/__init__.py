"""From cells to named, stable segments."""
