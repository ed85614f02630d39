"""Events in Parquet files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bumpscope.errors import InputError
from bumpscope.expressions.columns import Chunk, Jagged
from bumpscope.io.events.tables.arrow import as_column, kind_of
from bumpscope.io.events.tables.table import CHUNK_VALUES
from bumpscope.io.sources import Source, first_line


class ParquetTable:
    notes = ()

    def __init__(self, source: Source) -> None:
        self.source = source
        with self._open() as file:
            self.rows: int = file.metadata.num_rows
            self.kinds = {
                field.name: kind_of(field.type) or f"{field.type}, which is not read"
                for field in file.schema_arrow
            }

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        with self._open() as file:
            for batch in file.iter_batches(CHUNK_VALUES // len(names), columns=list(names)):
                chunk: dict[str, np.ndarray | Jagged] = {}
                for name in names:
                    chunk[name] = as_column(batch[name])
                yield chunk

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        try:
            # Unbuffered, a row group is read whole, and a file may be a single one.
            with pq.ParquetFile(self.source.path, buffer_size=2**20, pre_buffer=False) as file:
                yield file
        except pa.ArrowException as error:
            raise InputError(f"the Parquet file cannot be read: {first_line(error)}") from error
