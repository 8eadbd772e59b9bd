"""Valgrind's output files."""
