"""Every input layout in, every layout out.

Input is validated here, once. The rest of the package works on plain arrays with one row for each
real step, the sequences lying end to end, and `Layout.restore_layout` rearranges the results.
"""

from ._annotations import Annotations, has_annotator_axis
from ._arrays import convert_to_array, count_dimensions, encode_ids, find_missing, wrap_frame
from ._features import Sequences, read_features, read_steps
from ._frames import (
    append_null_row,
    concatenate_frames,
    iter_columns,
    read_numbers,
    reorder_columns,
    take_masked_rows,
)
from ._labels import MISSING, AmbiguousLabelWarning, check_comparable, encode_labels
from ._layout import (
    Layout,
    find_run_edges,
    flatten_steps,
    get_ragged_kind,
    list_sequences,
    split_rows,
    take_sequences,
)
from ._long_table import TABLE_CONSTRAINTS, ColumnKey, LongTable, RowOrder
from ._scaling import ClippingScaler, LogTailScaler, estimate_median_and_spread, sample_rows
from ._search_guards import check_table_split
from ._targets import LabelledSteps, read_label_layout, read_step_labels, read_targets, read_trusted
from ._times import Clock, read_step_times, read_timeline
from ._validation import (
    LabelledSequences,
    read_row_labels,
    read_rows,
    require_target,
    validate_labelled,
    validate_table,
)
from ._windows import Windows
