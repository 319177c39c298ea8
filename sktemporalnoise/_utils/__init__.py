"""Compilation, threads, random streams, wrappers and other libraries' private names."""

from ._jit import compile_kernel
from ._private import (
    CrossValidationCall,
    HasMethods,
    Interval,
    StrOptions,
    _fit_context,
    _safe_indexing,
    is_permuting_features,
    iter_cross_validation_calls,
    validate_params,
)
from ._random import make_generator, sample_persistent_uniforms
from ._threads import map_tasks, use_threads
from ._typing import Period, Seed, StepsArray, StepsLike, Table
from ._warnings import warn_caller
from ._wrappers import (
    check_inner_method,
    clone_with_seed,
    delegate_attribute,
    find_nested_params,
    fit_weighted,
    get_final_estimator,
    get_final_step,
    get_missing_label,
    get_nested_param,
    iter_nested_estimators,
    route_fit_params,
    unwrap_estimator,
)
