"""From a node's spool to its Parquet file in the store."""
