"""The collector of each source: its sections of a spool become its node tables.

A source's module defines `COLLECTOR`, a subclass of context.Collector.
"""
