"""A small model for one rig that draws many futures in one pass."""
