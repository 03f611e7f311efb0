"""The families that forecast frame by frame: one forecaster, its parts, and a short file for each paper."""
