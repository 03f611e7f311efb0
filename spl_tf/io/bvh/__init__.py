"""Reads and writes BVH files."""
