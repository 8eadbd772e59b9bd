"""Each source's queries. Its module defines `report_section`, and NAME.sql has its SQL."""
