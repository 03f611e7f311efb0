"""The table of model names."""

from collections.abc import Callable
from functools import partial
from typing import Any

from spl_tf.errors import SplError, choose
from spl_tf.models.aged import aged
from spl_tf.models.baselines import ConstantVelocity, ZeroVelocity
from spl_tf.models.fast_spl import FastSpl
from spl_tf.models.forecaster import Forecaster
from spl_tf.models.lstm_3lr import lstm_3lr
from spl_tf.models.quaternet import quaternet
from spl_tf.models.rnn import rnn
from spl_tf.models.seq2seq import seq2seq
from spl_tf.models.srnn import srnn
from spl_tf.specs import Spec

_SPL: dict[str, Any] = {"head": "spl", "pose_loss": "per_joint"}

MODELS: dict[str, Callable[..., Forecaster]] = {
    "fast_spl": FastSpl,
    "zero_velocity": ZeroVelocity,
    "constant_velocity": ConstantVelocity,
    "rnn": rnn,
    "rnn_spl": partial(rnn, **_SPL),
    "seq2seq": seq2seq,
    "seq2seq_spl": partial(seq2seq, **_SPL),
    "seq2seq_dropout": partial(seq2seq, dropout=0.1),
    "seq2seq_dropout_spl": partial(seq2seq, dropout=0.1, **_SPL),
    "seq2seq_sampling": partial(seq2seq, feeding="own"),
    "seq2seq_sampling_spl": partial(seq2seq, feeding="own", **_SPL),
    "seq2seq_sampling_sup": partial(seq2seq, feeding="own", uses_action=True),
    "seq2seq_sampling_sup_spl": partial(seq2seq, feeding="own", uses_action=True, **_SPL),
    "quaternet": quaternet,
    "quaternet_spl": partial(quaternet, head="sparse_spl", head_units=128),
    "lstm_3lr": lstm_3lr,
    "srnn": srnn,
    "aged": aged,
}


def list_models() -> list[str]:
    """The names that `create_model` takes."""
    return list(MODELS)


def create_model(name: str, spec: Spec, **options: Any) -> Forecaster:
    """A new, built and compiled model. Keywords override its published sizes and settings."""
    family = choose(MODELS, name, "model")
    try:
        model = family(spec, name=name, **options)
    except TypeError as error:
        raise SplError(f"{name} cannot be made with the options {options}: {error}") from error
    model.compile()
    return model
