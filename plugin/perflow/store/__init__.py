"""The store's layout, schema, commits and views. No other package knows them."""
