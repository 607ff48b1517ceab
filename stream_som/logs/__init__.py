"""From bytes to requests: files, envelopes and formats."""
