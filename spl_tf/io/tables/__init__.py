"""Reads and writes text tables of 3D points: CSV and TRC."""
