"""Importers and exporters of other tools' file formats."""
