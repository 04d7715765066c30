"""One view of pandas frames, Polars frames, other frames and arrays: named columns of numbers or levels."""

import sys
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import InputError, RowError, listing
from fisherline.rows.forks import check_polars
from fisherline.rows.source import block_ranges, over_ranges
from fisherline.tables.labels import distinct_integers
from fisherline.tables.spelling import level_text

Kind: TypeAlias = Literal["number", "date", "category"]

_DAY = np.timedelta64(1, "D")
_EPOCH = np.datetime64(0, "D")
_KIND_OF_CONTENT: dict[str, Kind] = {
    **dict.fromkeys(("integer", "floating", "mixed-integer-float", "boolean", "decimal", "empty"), "number"),
    **dict.fromkeys(("date", "datetime"), "date"),
}


class Factor(NamedTuple):
    """Codes are -1 where the value is missing. `declared` levels come in an order that the user gave."""

    codes: Array
    levels: list[str]
    declared: bool = False


class Frame(ABC):
    """Levels are found once for each column, and then shared: callers must not change what they are given."""

    def __init__(self, native: Any, names: Sequence[str]) -> None:
        self.native, self.names, self.n_rows = native, list(names), len(native)
        self.position = {name: j for j, name in enumerate(names)}
        self._factors: dict[str, Factor] = {}
        if len(self.position) < len(names):
            repeated = [name for name, count in Counter(names).items() if count > 1]
            raise InputError(f"Several columns have the same name: {listing(repeated)}.")

    @abstractmethod
    def kind(self, name: str) -> Kind: ...

    @abstractmethod
    def _values(self, name: str) -> Array:
        """A number or date column as NumPy holds it, with NaN or NaT where missing."""

    @abstractmethod
    def _factor(self, name: str) -> Factor: ...

    def numbers(self, name: str, kind: Kind = "number") -> Array:
        """Floats or integers, with NaN where missing. Dates are days since 1970."""
        found = self.kind(name)
        if found == "category":
            return self._parsed(name, kind)
        values = self._values(name)
        values = (values - _EPOCH) / _DAY if found == "date" else values
        if found != kind and not np.isnan(values).all():
            raise InputError(f"Column {name!r} holds {found}s, but held {kind}s in training.")
        return values

    def factor(self, name: str) -> Factor:
        if self.kind(name) == "category":
            if name not in self._factors:
                self._factors[name] = self._factor(name)
            return self._factors[name]
        values = self._values(name)
        if (found := distinct_integers(values)) is not None:
            levels, codes = found
        else:
            present, codes = values == values, np.full(self.n_rows, -1)
            levels, codes[present] = np.unique(values[present], return_inverse=True)
        return Factor(codes, [level_text(level) for level in levels.tolist()])

    @cached_property
    def block(self) -> Array | None:
        """All columns as one matrix, if all are floats and no other work is needed."""
        return None

    def matrix(self, names: Sequence[str]) -> Array:
        """Number columns side by side."""
        return self.block if names == self.names and self.block is not None else self._copied(names)

    def _copied(self, names: Sequence[str]) -> Array:
        columns = [self.numbers(name) for name in names]
        single = all(column.dtype == np.float32 for column in columns)
        out = np.empty((len(names), self.n_rows), np.float32 if single else np.float64)

        def copy(span: tuple[int, int]) -> None:
            np.concatenate(columns[slice(*span)], out=out[slice(*span)].reshape(-1))

        list(over_ranges(copy, block_ranges(out), "Reading columns") if out.size else ())
        return out.T

    def _parsed(self, name: str, kind: Any) -> Array:
        import polars as pl

        from fisherline.tables.files import BadCell, typed_like

        codes, levels, _ = self._factor(name)
        try:
            typed = typed_like(pl.Series(name, levels, pl.String), kind)
        except BadCell as error:
            row = int(np.argmax(codes == error.row))
            raise RowError(row, str(error)) from None
        return np.append(PolarsFrame(typed.to_frame()).numbers(name, kind), np.nan)[codes]


class PolarsFrame(Frame):
    def __init__(self, native: Any) -> None:
        super().__init__(native, native.columns)
        self._columns = dict(zip(self.names, native.get_columns(), strict=True))
        self._dtypes = dict(zip(self.names, native.dtypes, strict=True))
        self._floats = sys.modules["polars"].Float64, sys.modules["polars"].Float32

    @cached_property
    def block(self) -> Array | None:
        floats = all(type(dtype) in self._floats for dtype in self._dtypes.values())
        return self._copied(self.names) if floats and not any(c.has_nulls() for c in self._columns.values()) else None

    def kind(self, name: str) -> Kind:
        if type(dtype := self._dtypes[name]) in self._floats:
            return "number"
        import polars as pl

        if dtype.is_numeric() or isinstance(dtype, pl.Boolean | pl.Duration | pl.Time | pl.Null):
            return "number"
        if dtype.is_nested() or isinstance(dtype, pl.Object | pl.Binary):
            raise InputError(f"Column {name!r} holds {dtype} values, which are not numbers, dates or categories.")
        return "date" if dtype.is_temporal() else "category"

    def _values(self, name: str) -> Array:
        column, dtype = self._columns[name], self._dtypes[name]
        if type(dtype) in self._floats:
            return column.to_numpy()
        import polars as pl

        if isinstance(dtype, pl.Duration | pl.Time):
            check_polars()
            return column.cast(pl.Duration("us")).to_numpy() / _DAY
        if dtype.is_temporal() or (dtype.is_integer() and not column.has_nulls()):
            return column.to_numpy()
        check_polars()
        return column.cast(pl.Float64).to_numpy()

    def _factor(self, name: str) -> Factor:
        import polars as pl

        check_polars()
        column = self._columns[name]
        declared = isinstance(column.dtype, pl.Enum)
        if not declared:
            column = column.cast(pl.String)
            column = column.cast(pl.Enum(column.unique().drop_nulls()))
        codes = column.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
        return Factor(codes, column.dtype.categories.to_list(), declared)


class PandasFrame(Frame):
    def __init__(self, native: Any) -> None:
        super().__init__(native, [str(name) for name in native.columns.tolist()])
        self._dtypes = native.dtypes.tolist()
        self._object_kinds: dict[str, Kind] = {}

    @cached_property
    def _columns(self) -> list[Any]:
        return [column for _, column in self.native.items()]

    def _column(self, name: str) -> Any:
        return self._columns[self.position[name]]

    def kind(self, name: str) -> Kind:
        dtype = self._dtypes[self.position[name]]
        if dtype.kind in "biufm":
            return "number"
        if dtype.kind == "c":
            raise InputError(f"Column {name!r} holds complex numbers.")
        if dtype.kind == "M":
            return "date"
        if not isinstance(dtype, np.dtype):
            return "category"
        if name not in self._object_kinds:
            content = sys.modules["pandas"].api.types.infer_dtype(self._column(name))
            self._object_kinds[name] = _KIND_OF_CONTENT.get(content, "category")
        return self._object_kinds[name]

    def _values(self, name: str) -> Array:
        column = self._column(name)
        if self.kind(name) == "date":
            return sys.modules["pandas"].to_datetime(column, utc=True).dt.tz_localize(None).to_numpy()
        if column.dtype.kind == "m":
            return column.to_numpy() / _DAY
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
            return column.to_numpy()
        return column.to_numpy(np.float64, na_value=np.nan)

    def _factor(self, name: str) -> Factor:
        column = self._column(name)
        declared = column.dtype.name == "category"
        codes, values = (column.array.codes, column.array.categories) if declared else column.array.factorize()
        if isinstance(values.dtype, sys.modules["pandas"].StringDtype):
            return Factor(codes, values.to_numpy().tolist(), declared)
        # Values of different types can share a text.
        levels: dict[str, int] = {}
        renumbered = [levels.setdefault(level_text(value), len(levels)) for value in values.tolist()]
        return Factor(
            codes if len(levels) == len(values) else np.array([*renumbered, -1])[codes],
            list(levels),
            declared,
        )

    @cached_property
    def block(self) -> Array | None:
        dtype = self._dtypes[0] if self._dtypes else None
        alike = isinstance(dtype, np.dtype) and dtype.kind == "f" and len(set(self._dtypes)) == 1
        return self.native.to_numpy() if alike else None


class ArrayFrame(Frame):
    """A two-dimensional array whose columns are known by position. An array of objects may hold text."""

    def kind(self, name: str) -> Kind:
        return "number" if self.native.dtype.kind in "biuf" else "category"

    def _values(self, name: str) -> Array:
        return self.native[:, self.position[name]]

    def _factor(self, name: str) -> Factor:
        levels: dict[str, int] = {}
        codes = [
            -1 if value is None or value != value else levels.setdefault(level_text(value), len(levels))
            for value in self._values(name).tolist()
        ]
        return Factor(np.array(codes), list(levels))


def as_frame(data: Any) -> Frame | None:
    """None unless the data is a data frame."""
    if isinstance(data, Frame):
        return data
    for module, view in (("polars", PolarsFrame), ("pandas", PandasFrame)):
        if module in sys.modules and isinstance(data, sys.modules[module].DataFrame):
            return view(data)
    if isinstance(data, np.ndarray | list | tuple) or hasattr(data, "tocsr"):
        return None
    import narwhals

    frame = narwhals.from_native(data, pass_through=True)
    frame = frame.collect() if isinstance(frame, narwhals.LazyFrame) else frame
    return PolarsFrame(frame.to_polars()) if isinstance(frame, narwhals.DataFrame) else None
