"""The table of model names. A family's module, and with it Keras, is imported only when it is used."""

import importlib
from collections.abc import Callable
from typing import Any

from spl_tf.errors import SplError, choose
from spl_tf.fields import POSITIONS, ROTATIONS
from spl_tf.models import own
from spl_tf.specs import Spec


class Entry:
    """What a name stands for: a class or a function, as "module.name" within this package, and keywords for it."""

    def __init__(self, maker: str, **options: Any) -> None:
        self.module, _, self.maker = f"{__package__}.{maker}".rpartition(".")
        self.options = options

    def __call__(self, spec: Spec | None, **options: Any) -> Any:
        return getattr(importlib.import_module(self.module), self.maker)(spec, **self.options | options)


_RNN, _SEQ2SEQ, _QUATERNET = "recurrent.rnn.rnn", "recurrent.seq2seq.seq2seq", "recurrent.quaternet.quaternet"
_SPL: dict[str, Any] = {"head": "spl", "pose_loss": "per_joint"}

BASELINES = {
    "zero_velocity": Entry("baselines.ZeroVelocity"),
    "constant_velocity": Entry("baselines.ConstantVelocity"),
}
RIG_FREE = {"any_spl": Entry("any_spl.model.any_spl")}  # These also take None for a spec.
MODELS: dict[str, Callable[..., Any]] = {
    "fast_spl": Entry("fast_spl.model.FastSpl"),
    "spl_sampler": Entry("spl_sampler.model.SplSampler"),
    **RIG_FREE,
    **BASELINES,
    "rnn": Entry(_RNN),
    "rnn_spl": Entry(_RNN, **_SPL),
    "seq2seq": Entry(_SEQ2SEQ),
    "seq2seq_spl": Entry(_SEQ2SEQ, **_SPL),
    "seq2seq_dropout": Entry(_SEQ2SEQ, dropout=0.1),
    "seq2seq_dropout_spl": Entry(_SEQ2SEQ, dropout=0.1, **_SPL),
    "seq2seq_sampling": Entry(_SEQ2SEQ, feeding="own"),
    "seq2seq_sampling_spl": Entry(_SEQ2SEQ, feeding="own", **_SPL),
    "seq2seq_sampling_sup": Entry(_SEQ2SEQ, feeding="own", uses_action=True),
    "seq2seq_sampling_sup_spl": Entry(_SEQ2SEQ, feeding="own", uses_action=True, **_SPL),
    "quaternet": Entry(_QUATERNET),
    "quaternet_spl": Entry(_QUATERNET, head="sparse_spl", head_units=128),
    "lstm_3lr": Entry("recurrent.lstm_3lr.lstm_3lr"),
    "srnn": Entry("recurrent.srnn.srnn"),
    "aged": Entry("recurrent.aged.aged"),
    "simlpe": Entry("later.simlpe.Simlpe"),
    "ltd": Entry("later.ltd.Ltd"),
    "hisrep": Entry("later.hisrep.Hisrep"),
    "st_transformer": Entry("later.st_transformer.st_transformer"),
}


def register_families() -> None:
    """Imports every family, which tells Keras the classes that a .keras file may name."""
    for entry in MODELS.values():
        if isinstance(entry, Entry):
            importlib.import_module(entry.module)


def list_models() -> list[str]:
    """The names that `create_model` takes."""
    return list(MODELS)


def create_model(name: str, spec: Spec | None, **options: Any) -> Any:
    """A new, built and compiled model. Keywords override its published sizes and settings.

    A name such as "my_package.module:build" imports that module, and calls `build(spec, **options)`.
    """
    family = own.builder(name) if own.names_code(name) else choose(MODELS, name, "model")
    register_families()
    try:
        model = family(spec, name=name, **options)
    except TypeError as error:
        raise SplError(f"{name} cannot be made with the options {options}: {error}") from error
    if spec and spec.pose == POSITIONS and getattr(model, "reads", ())[:1] == (ROTATIONS,):
        raise SplError(f"{name} reads joint rotations, but this data has only keypoints. Use any_spl.")
    model.compile()
    return model
