"""SQL's types, as `description` and `types` give them, and PEP 249's groups of them."""


class SqlType(str):
    """A type's name, such as DECIMAL(18,3)."""

    @property
    def id(self) -> str:
        """Its kind, such as "decimal" or "list"."""
        if self.endswith("]"):
            return "list" if self.endswith("[]") else "array"
        return self.partition("(")[0].lower()

    def __repr__(self) -> str:
        return str(self)


class _Group:
    """Equal to each type of its kinds."""

    def __init__(self, *kinds: str) -> None:
        self._kinds = kinds

    def __eq__(self, other: object) -> bool:
        return other is self or (isinstance(other, str) and SqlType(other).id in self._kinds)

    def __hash__(self) -> int:
        return hash(self._kinds)


BIGINT = SqlType("BIGINT")
BIT = SqlType("BIT")
BLOB = SqlType("BLOB")
BOOLEAN = SqlType("BOOLEAN")
DATE = SqlType("DATE")
DOUBLE = SqlType("DOUBLE")
FLOAT = SqlType("FLOAT")
HUGEINT = SqlType("HUGEINT")
INTEGER = SqlType("INTEGER")
INTERVAL = SqlType("INTERVAL")
SMALLINT = SqlType("SMALLINT")
TIME = SqlType("TIME")
TIMESTAMP = SqlType("TIMESTAMP")
TIMESTAMP_MS = SqlType("TIMESTAMP_MS")
TIMESTAMP_NS = SqlType("TIMESTAMP_NS")
TIMESTAMP_S = SqlType("TIMESTAMP_S")
TINYINT = SqlType("TINYINT")
UBIGINT = SqlType("UBIGINT")
UHUGEINT = SqlType("UHUGEINT")
UINTEGER = SqlType("UINTEGER")
USMALLINT = SqlType("USMALLINT")
UTINYINT = SqlType("UTINYINT")
UUID = SqlType("UUID")
VARCHAR = SqlType("VARCHAR")
TIME_TZ = SqlType("TIME WITH TIME ZONE")
TIMESTAMP_TZ = SqlType("TIMESTAMP WITH TIME ZONE")

_WHOLE = ("tinyint", "smallint", "integer", "bigint", "hugeint")
_MOMENTS = (TIME, TIME_TZ, TIMESTAMP, TIMESTAMP_MS, TIMESTAMP_NS, TIMESTAMP_S, TIMESTAMP_TZ)

BINARY = _Group("blob")
DATETIME = _Group("date", "time_ns", *(each.id for each in _MOMENTS))
NUMBER = _Group("float", "double", "decimal", "bignum", *_WHOLE, *(f"u{x}" for x in _WHOLE))
ROWID = _Group()
STRING = _Group("varchar")
