"""The stored tables: their columns, what in them is private, and the views made of them."""
