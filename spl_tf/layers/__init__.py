"""Keras layers: the structured prediction layer with its loss, and the recurrent cores."""

from spl_tf.layers.linear import Linear
from spl_tf.layers.per_joint_loss import PerJointLoss
from spl_tf.layers.recurrent import GRU, LSTM
from spl_tf.layers.structured import StructuredPrediction

__all__ = ["GRU", "LSTM", "Linear", "PerJointLoss", "StructuredPrediction"]
