"""SQL on a GPU or the CPU, over files, data frames and tensors.

>>> import kiln
>>> kiln.sql("SELECT sum(i) AS total FROM range(?) t(i)", [5]).fetchall()
[(10,)]
"""

from . import _default, _native, _pep249, adbc, bench, errors, sqltypes
from ._connection import Connection
from ._default import *  # noqa: F403
from ._dlpack import Tensor
from ._pep249 import *  # noqa: F403
from ._relation import Relation
from ._result import Result
from ._training import Batches
from .errors import *  # noqa: F403
from .sqltypes import BINARY, DATETIME, NUMBER, ROWID, STRING

__version__: str = _native.VERSION

DuckDBPyConnection = Connection
DuckDBPyRelation = Relation

__all__ = [
    "BINARY", "DATETIME", "NUMBER", "ROWID", "STRING", "Batches", "Connection",
    "DuckDBPyConnection", "DuckDBPyRelation", "Relation", "Result", "Tensor", "adbc", "bench",
    "sqltypes",
]  # fmt: skip
__all__ += _default.__all__
__all__ += _pep249.__all__
__all__ += errors.__all__
