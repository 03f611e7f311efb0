"""Pictures of motion and of scores. Nothing here touches pyplot's state or needs a display."""

from spl_tf.plotting.animation import Animation, animate, side_by_side
from spl_tf.plotting.curves import plot_errors
from spl_tf.plotting.strip import pose_strip

__all__ = ["Animation", "animate", "plot_errors", "pose_strip", "side_by_side"]
