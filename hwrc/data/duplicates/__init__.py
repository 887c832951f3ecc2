"""Recognizing copies of a sample: within a data set, and between training and evaluation."""
