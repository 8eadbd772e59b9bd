"""The rules that read one source's tables. Its module defines `RULES`."""
