"""Metrics, protocols and reports. They need only NumPy."""

from spl_tf.evaluation.protocols import PROTOCOLS, protocol_windows
from spl_tf.evaluation.report import Report
from spl_tf.evaluation.scoring import evaluate

__all__ = ["PROTOCOLS", "Report", "evaluate", "protocol_windows"]
