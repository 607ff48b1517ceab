"""What people read: the printed table, the CSV file, pictures and the HTML page."""
