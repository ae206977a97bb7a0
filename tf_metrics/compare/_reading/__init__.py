"""Finds runs on disk and reads their logs. `formats.FORMATS` lists the readers."""
