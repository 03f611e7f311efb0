"""`spl_sampler`: a small model for one rig that draws many futures in one pass."""

from spl_tf.models.spl_sampler.model import SplSampler

__all__ = ["SplSampler"]
