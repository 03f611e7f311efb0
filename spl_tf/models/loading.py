"""Opening a stored model."""

import re
import zipfile
from pathlib import Path
from typing import Any

from spl_tf import files, limits
from spl_tf.errors import SplError
from spl_tf.models.zoo import register_families

MODEL_FILE = "model.keras"
_PRETRAINED = Path(__file__).with_name("pretrained")


def pretrained_names() -> list[str]:
    """The names of the weights that come with the package."""
    return sorted(path.stem for path in _PRETRAINED.glob("*.keras"))


def find_model(name_or_path: files.PathLike) -> Path:
    """The .keras file of a pretrained name or a run folder, or that file itself. Raises unless it is whole."""
    path = Path(name_or_path).expanduser()
    if str(name_or_path) in pretrained_names():
        path = _PRETRAINED / f"{name_or_path}.keras"
    elif path.is_dir():
        path /= MODEL_FILE
    if not path.is_file():
        names = ", ".join(pretrained_names())
        raise SplError(f"There is no model at {path}. Expected a run folder, a .keras file, or one of: {names}.")
    if path.suffix != ".keras" or not zipfile.is_zipfile(path):
        raise SplError(f"{path} is not a whole .keras file.")
    return path


def load_model(name_or_path: files.PathLike) -> Any:
    """Opens a pretrained name, a run folder or a .keras file, compiled. `spl_tf.load_model` also reads its run."""
    path = find_model(name_or_path)
    import keras

    from spl_tf.models.core.base import BaseModel

    register_families()
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > limits.MAX_MODEL_BYTES:
                raise SplError(f"it inflates past the limit of {limits.MAX_MODEL_BYTES // 2**20} MiB")
        model = keras.saving.load_model(path, safe_mode=True)
    except (ValueError, TypeError, KeyError, OSError, zipfile.BadZipFile) as error:
        # Keras wraps the cause in messages that print the whole configuration.
        cause: BaseException = error
        while cause.__context__ and not isinstance(cause, SplError):
            cause = cause.__context__
        if missing := re.match(r"Could not locate \w+ '([\w.>]+)'", str(cause)):
            raise SplError(
                f"{path} needs {missing[1]}, which is not part of spl_tf. Opening a file never imports code. If you "
                "trust the module that defines it, name that with --code=MODULE, or import it first in Python."
            ) from error
        raise SplError(
            f"{path} cannot be opened as a model: {str(cause).strip().partition(chr(10))[0][:300]}"
        ) from error
    if not isinstance(model, BaseModel):
        raise SplError(f"{path} holds a {type(model).__name__}, not an spl_tf model.")
    if not model.compiled:
        model.compile()
    return model
