"""Users' tables, and the model file."""

from neutralcvx.io._model import TableModel, load_model
from neutralcvx.io._read import read_table

__all__ = ["TableModel", "load_model", "read_table"]
