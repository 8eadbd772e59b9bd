"""Wait states, from `waits`: events → matching → clocks → states → coverage → blame."""
