"""End-to-end jobs: read a data set, train a model, score it and save it."""
