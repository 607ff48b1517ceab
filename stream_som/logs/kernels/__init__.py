"""The compiled half of the parser. `records.read_records` is its one entry."""
