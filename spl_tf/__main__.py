"""`python -m spl_tf` is `spl-tf`."""

from spl_tf.cli.main import run

run()
