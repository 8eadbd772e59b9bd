"""`perflow serve`: the pages of every run that the caller may read, in a browser."""
