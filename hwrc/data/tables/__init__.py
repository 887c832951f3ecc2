"""Interpret tables and named arrays as samples, independently of their file format."""
