"""What users read: assignments, the catalogue, members and the report."""
