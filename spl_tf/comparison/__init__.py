"""Several models on the same windows, as one table or plot."""

from spl_tf.comparison.result import Cell, Comparison, Row
from spl_tf.comparison.scoring import compare

__all__ = ["Cell", "Comparison", "Row", "compare"]
