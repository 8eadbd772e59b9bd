"""`perflow efficiency`: what jobs requested and used, and what to request next time."""
