"""Which windows each protocol scores, and how. docs/protocols.md has the definitions."""

from spl_tf import fields
from spl_tf.datasets.dataset import Dataset
from spl_tf.datasets.windows import Windows
from spl_tf.errors import choose
from spl_tf.evaluation.protocols.amass import Amass, AmassMpjpe
from spl_tf.evaluation.protocols.base import Protocol
from spl_tf.evaluation.protocols.default import Default
from spl_tf.evaluation.protocols.h36m import H36mEuler, H36mMpjpe
from spl_tf.evaluation.protocols.stochastic import H36mStochastic
from spl_tf.evaluation.protocols.world import World
from spl_tf.specs import Spec

PROTOCOLS: dict[str, type[Protocol]] = {
    kind.name: kind for kind in (H36mEuler, H36mMpjpe, H36mStochastic, Amass, AmassMpjpe, Default, World)
}


def get_protocol(data: Dataset, name: str | None = None, model_spec: Spec | None = None) -> Protocol:
    """A protocol on `data`, by default the dataset's own. `model_spec` is that of the model to score, if it has one."""
    kind = choose(PROTOCOLS, name or data.description.protocol, "protocol")
    if kind is Default and data.spec.pose == fields.POSITIONS:  # Keypoints have no angles, and no frame of their own.
        kind = World
    return kind(data, model_spec)


def protocol_windows(data: Dataset, protocol: str | None = None, split: str = "test") -> Windows:
    """The windows that a protocol scores. Their `cut()` gives `(seed, future)` as dicts of NumPy arrays."""
    return get_protocol(data, protocol).windows(split)
