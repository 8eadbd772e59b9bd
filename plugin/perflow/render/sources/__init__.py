"""Each source's part of a report. Its module defines `report_tables`, for terminal and page."""
