"""The self-organizing map and its kernel. Nothing here knows of logs."""
