"""The store's layout, files, commits and views. No other package knows them."""
