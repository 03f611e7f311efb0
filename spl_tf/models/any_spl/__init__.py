"""`any_spl`: one model for any rig or set of points."""
