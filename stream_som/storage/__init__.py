"""The snapshot format, its migrations, and files that are replaced whole."""
