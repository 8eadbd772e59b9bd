"""Memory traces in drmemtrace's format: recording them, and analyzing them."""
