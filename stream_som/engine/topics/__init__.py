"""What each page is about, and what each visitor reads."""
