"""aarch64, where a branch can take the place of any one instruction."""
