"""Pages: each is one file that works offline."""
