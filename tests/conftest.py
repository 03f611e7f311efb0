import os

import pytest

import spl_tf


@pytest.fixture(scope="session", autouse=True)
def data_dir(tmp_path_factory):
    """Keeps prepared data, also that of subprocesses, out of the home folder."""
    os.environ["TFDS_DATA_DIR"] = str(tmp_path_factory.mktemp("tfds"))


@pytest.fixture(scope="session")
def walkers(data_dir):
    return spl_tf.load_dataset("walkers")
