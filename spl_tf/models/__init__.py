"""The forecaster contract and the model zoo. Importing this registers every model with Keras."""

from spl_tf.models.backbones import Backbone
from spl_tf.models.forecaster import Forecaster
from spl_tf.models.loading import load_model
from spl_tf.models.optimization import Optimization
from spl_tf.models.recurrent import RecurrentForecaster
from spl_tf.models.zoo import create_model, list_models

__all__ = ["Backbone", "Forecaster", "Optimization", "RecurrentForecaster", "create_model", "list_models", "load_model"]
