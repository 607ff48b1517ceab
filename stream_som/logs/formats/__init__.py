"""Every format that is read without settings, as data."""
