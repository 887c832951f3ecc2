"""Rendering a `ProfileReport` as text tables, charts and an HTML page."""
