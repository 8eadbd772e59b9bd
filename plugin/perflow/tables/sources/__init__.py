"""Each source's tables. Its module defines `TABLES`, and NAME.sql beside it may define views."""
