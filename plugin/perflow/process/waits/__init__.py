"""Wait states, from the events that `waits` records: events → matching → clocks → states → blame."""
