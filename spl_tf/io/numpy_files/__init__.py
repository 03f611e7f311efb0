"""Reads and writes npy and npz files, with pickling off."""
