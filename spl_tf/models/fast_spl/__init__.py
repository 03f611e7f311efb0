"""`fast_spl`: the whole horizon in one pass, from one token for each joint."""

from spl_tf.models.fast_spl.model import FastSpl

__all__ = ["FastSpl"]
