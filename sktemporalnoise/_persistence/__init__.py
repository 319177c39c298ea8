"""Save models to files that later releases can open, and that run no code when opened."""

from ._file import load, save
from ._records import Record
