"""The summarizer of each source whose tables do not merely pass through.

A source's module defines `SUMMARIZER`, a subclass of context.Summarizer.
"""
