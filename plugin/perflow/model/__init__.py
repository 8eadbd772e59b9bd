"""The concepts that several stages share: call paths, their categories, and whom to blame."""
