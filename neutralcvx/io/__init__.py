"""Users' tables, the model file, and pickled estimators."""

from neutralcvx.io._cells import (
    NO_NUMBER,
    count,
    find_label,
    is_number,
    key,
    missing_positive,
    quote,
)
from neutralcvx.io._columns import CategoryColumn, NumberColumn
from neutralcvx.io._load import load_model
from neutralcvx.io._model import CategoryInput, NumberInput, TableModel
from neutralcvx.io._pickles import load_pickle
from neutralcvx.io._predictor import Predictor
from neutralcvx.io._read import read_table
from neutralcvx.io._table import UserTable
from neutralcvx.io._trees import MAX_LEAVES, CategorySplit, NumberSplit, Tree, TreeModel
from neutralcvx.io._write import as_csv, as_json, csv_pieces, json_pieces, write_atomically

__all__ = ["TableModel", "TreeModel", "load_model", "load_pickle", "read_table"]
