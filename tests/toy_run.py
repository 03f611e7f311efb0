"""A toy training run as a process: toy_run.py DATA WORKDIR CONFIG_JSON [SIGNAL STEP]."""

import json
import os
import sys

from spl_tf.datasets import Dataset
from spl_tf.training import Config, train

data, workdir, fields, *blow = sys.argv[1:]
config = Config(**json.loads(fields))
if config.strategy == "mirrored":
    import tensorflow as tf

    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)


def on_step(steps, progress):
    if blow and progress.step == int(blow[1]):
        os.kill(os.getpid(), int(blow[0]))


print(train(config, workdir, Dataset(data), on_step).model is not None, "tensorflow" in sys.modules)
