"""Wait states, from what `waits` records: events → matching → clocks → states → blame."""
