"""The one reader and the one writer of users' tables."""

from emlopt.models.tables.dialect import Dialect
from emlopt.models.tables.reading import read_table
from emlopt.models.tables.table import Table
from emlopt.models.tables.writing import write_csv

__all__ = ["Dialect", "Table", "read_table", "write_csv"]
