"""PerFlow's version. The build reads it from here, and each run records it."""

VERSION = "0.2.0"
