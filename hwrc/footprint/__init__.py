"""The cost of a model: measurement on targets, fit on microcontroller boards, and reports."""
