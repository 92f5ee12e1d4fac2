"""Scores JSON rows and tensors in memory, and files and stored datasets in a child process, batch by batch."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import orjson

from app.compute.arrays import Ints
from app.errors import Invalid, TooLarge
from app.scoring import replies, tensors
from app.scoring.prediction import Answer, Prediction, Predictor
from app.services.context import Context, table_limits
from app.services.model_inputs import ReadInputs
from app.settings import Settings
from app.spec.inference_protocol import InferRequest
from app.spec.prediction import PredictOptions, PredictRequest
from app.tables.conform import Conformed
