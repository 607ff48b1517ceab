"""The table of visitors, the rules that need memory, and log time."""
