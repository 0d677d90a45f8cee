"""The metadata and the column types that all tables share."""

from sqlalchemy import BigInteger, Dialect, Double, Integer, MetaData, Text, TypeDecorator

metadata = MetaData(
    naming_convention={
        "pk": "%(table_name)s_key",
        "ix": "%(table_name)s_by_%(column_0_N_name)s",
        "uq": "%(table_name)s_one_per_%(column_0_N_name)s",
        "ck": "%(table_name)s_%(constraint_name)s",
        "fk": "%(table_name)s_%(column_0_name)s_exists",
    }
)

# Seconds since 1970, as the core counts: both databases return exactly what they were given.
Time = Double

# SQLite numbers rows by itself only for a key declared INTEGER, which holds 64 bits there.
Id = BigInteger().with_variant(Integer, "sqlite")


class AnyText(TypeDecorator[str]):
    """Text from outside, which may hold what PostgreSQL cannot: a NUL, or half a surrogate."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.encode(errors="replace").decode().replace("\0", "\ufffd")
