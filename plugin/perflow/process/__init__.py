"""From node files to published tables: symbolize, summarize, publish."""
