"""Loading of data files and directories into a `Table`.

`loader` runs the steps in order. `discovery` lists the files, and `sources` labels them. A text
file passes through `text` (lines), `dialects` (cells), `layout` (header and first row) and
`csv_reader` (rows); another tool's export through `formats` and `recording_reader`. Then `columns`
selects the inputs and the target, and `table_join` concatenates the rows.
"""

from .cells import escape_formula
from .loader import read_like, read_matching, read_table
from .sources import Paths
from .table import Table

__all__ = ["Paths", "Table", "escape_formula", "read_like", "read_matching", "read_table"]
