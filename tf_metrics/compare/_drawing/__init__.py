"""Figures, tables and files for people. Nothing here estimates."""
