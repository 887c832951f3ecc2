"""Analyses and transformations of a program that several targets share."""
