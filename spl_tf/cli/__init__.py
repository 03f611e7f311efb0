"""The `spl-tf` command: the only place that defines flags or prints."""
