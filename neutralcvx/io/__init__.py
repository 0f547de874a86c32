"""Users' tables, and the model file."""

from neutralcvx.io._cells import NO_NUMBER, count, key, quote
from neutralcvx.io._model import CategoryInput, NumberInput, TableModel, load_model, outputs_of
from neutralcvx.io._read import read_table
from neutralcvx.io._table import UserTable
from neutralcvx.io._write import as_csv, as_json, write_atomically

__all__ = ["TableModel", "load_model", "read_table"]
