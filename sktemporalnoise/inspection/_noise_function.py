"""Plot estimates of Q(t) against the truth."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
lazy import matplotlib.pyplot as plt
lazy from matplotlib.axes import Axes
lazy from matplotlib.lines import Line2D

from .._noise_model import NoiseLike, align_noise_functions, select_reference_noise
from .._utils import iter_nested_estimators
from ._band import NoiseBand, get_noise_function
from ._time_axis import format_time_axis

# More colored lines than this are hard to match with a legend.
_MAX_COLORS = 6
# About a figure's width in pixels. It bounds the cost of drawing hundreds of annotators.
_MAX_ANNOTATOR_POINTS = 1000


@dataclass(eq=False, repr=False)
class NoiseFunctionDisplay:
    """Plot the flip rate of each true class, or of each annotator, over time.

    Create one with :meth:`from_estimator`, or from a noise function and then call :meth:`plot`.

    Parameters
    ----------
    noise_function : NoiseFunction, array-like of shape (n_steps, n_classes, n_classes) or dict
        The estimate, drawn as a solid line for each class. A dict from annotator to estimate, such
        as an audit's `noise_functions`, gives a line for each annotator: the mean over classes.
    truth : NoiseFunction, array-like, callable or dict, default=None
        The true noise, drawn as dashed lines. With annotators, it may be a dict with their names.
    band : NoiseBand, default=None
        A confidence band for a single estimate, from :func:`noise_function_band`.

    Attributes
    ----------
    lines_ : list of matplotlib Line2D
        The estimate, for each class or annotator that is drawn in color.
    truth_lines_ : list of matplotlib Line2D
        The truth for those lines, if it was given.
    bands_ : list of matplotlib PolyCollection
        The band for those lines, if it was given.
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        The figure.

    Examples
    --------
    >>> from sktemporalnoise import NoiseFunction
    >>> from sktemporalnoise.inspection import NoiseFunctionDisplay
    >>> noise = NoiseFunction([[[1, 0], [0, 1]], [[0.6, 0.4], [0.2, 0.8]]], times=[0, 10])
    >>> display = NoiseFunctionDisplay(noise, truth=[[0.8, 0.2], [0.1, 0.9]]).plot()
    >>> display.lines_[0].get_ydata()
    array([0. , 0.4])
    """

    noise_function: NoiseLike | Mapping[Hashable, NoiseLike]
    _: KW_ONLY
    truth: NoiseLike | Mapping[Hashable, NoiseLike] | None = None
    band: NoiseBand | None = None

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        *,
        truth: NoiseLike | Mapping[Hashable, NoiseLike] | None = None,
        band: NoiseBand | None = None,
        ax: Axes | None = None,
        classes: ArrayLike | None = None,
        annotators: ArrayLike | None = None,
        name: str | None = None,
        **line_kwargs: object,
    ) -> Self:
        """Plot the noise function of a fitted estimator, and return the display.

        If it was fitted on several annotators, plot theirs instead, unless `band` is given.

        Parameters
        ----------
        estimator : estimator
            One with a `noise_function_`, or a Pipeline or search that ends in one.
        truth, band
            As in :class:`NoiseFunctionDisplay`. A NoisyTrainingClassifier supplies its own `truth`.
        ax, classes, annotators, name, line_kwargs
            As in :meth:`plot`.
        """
        shared = get_noise_function(estimator)
        *wrappers, final = iter_nested_estimators(estimator)
        for wrapper in wrappers:
            if truth is None and hasattr(wrapper, "noise_"):
                truth = getattr(wrapper.noise_, "noise_function_", None)
        by_annotator = getattr(final, "noise_functions_", None) or {}
        is_shared = len(by_annotator) < 2 or band is not None
        display = cls(shared if is_shared else by_annotator, truth=truth, band=band)
        return display.plot(ax, classes=classes, annotators=annotators, name=name, **line_kwargs)

    def plot(
        self,
        ax: Axes | None = None,
        *,
        classes: ArrayLike | None = None,
        annotators: ArrayLike | None = None,
        name: str | None = None,
        **line_kwargs: object,
    ) -> Self:
        """Draw the flip rates, and return this display.

        By default, the six highest are in color, and any others are thin gray lines.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to plot. By default, a new figure.
        classes : list, default=None
            The labels of the classes to draw or, with annotators, to average over.
        annotators : list, default=None
            The names of the annotators to draw.
        name : str, default=None
            The estimate's name in the legend, to compare several on the same axes.
        **line_kwargs : dict
            Passed to matplotlib's `plot` for the estimate's lines.
        """
        estimates, truths = self._collect_functions(annotators)
        noises = [*estimates.values(), *truths]
        times, *functions = align_noise_functions(None, *noises)
        if len(times) == 1 and times.dtype.kind in "if":
            times = times + np.arange(2)  # A constant needs two points to show.
        names = functions[0].classes.tolist()
        if isinstance(self.noise_function, Mapping):
            kind, plural, selection = "annotator", "annotators", annotators
            columns = slice(None) if classes is None else find_indices(classes, names, "classes")
            indices = np.linspace(0, len(times) - 1, _MAX_ANNOTATOR_POINTS, dtype=int)
            times = times[np.unique(indices)]
            curves = np.transpose([f.flip_rate(times)[:, columns].mean(axis=1) for f in functions])
            names, ylabel = list(estimates), "Flip rate, mean over true classes"
        else:
            kind, plural, selection = "class", "classes", classes
            curves = np.hstack([function.flip_rate(times) for function in functions])
            ylabel = "Flip rate, given the true class"
        rates, true_rates = np.hsplit(curves, [len(names)])
        if selection is None:
            colored = sorted(np.argsort(-rates.mean(axis=0), kind="stable")[:_MAX_COLORS].tolist())
        else:
            colored = find_indices(selection, names, plural)

        if ax is None:
            _, ax = plt.subplots(layout="constrained")
        x = format_time_axis(ax, select_reference_noise(noises).clock, times)
        self.lines_, self.truth_lines_, self.bands_ = [], [], []
        for k in colored:
            label = f"{kind} {names[k]}" + (f" ({name})" if name else "")
            options: dict = {"label": label.replace("$", r"\$")} | line_kwargs
            self.lines_ += ax.plot(x, rates[:, k], **options)
            color = self.lines_[-1].get_color()
            if truths:
                self.truth_lines_ += ax.plot(x, true_rates[:, k], "--", color=color, lw=1.2)
            if self.band is not None:
                low, high = _interpolate_band(self.band, noises[0], times, names[k], k)
                self.bands_.append(ax.fill_between(x, low, high, color=color, alpha=0.2, lw=0))
        if selection is None and len(colored) < len(names):
            ax.plot(x, np.delete(rates, colored, axis=1), color="0.8", lw=0.6, zorder=0.5)
            _add_legend_entry(ax, f"other {plural}", color="0.8", lw=0.6)
        if truths:
            _add_legend_entry(ax, "truth", color="0.3", lw=1.2, ls="--")
        if self.band is not None:
            _add_legend_entry(ax, f"{100 * self.band.confidence:g}% band", color="0.85", lw=8)
        ax.set_ylabel(ylabel)
        ax.margins(x=0)
        ax.update_datalim([(0, 0)], updatex=False)
        ax.autoscale(axis="y")
        if kind == "annotator":  # Their lines fill the axes.
            ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        else:
            ax.legend(ncols=1 + (len(colored) > _MAX_COLORS / 2))
        self.ax_, self.figure_ = ax, ax.figure
        return self

    def _collect_functions(
        self, annotators: ArrayLike | None
    ) -> tuple[Mapping[Hashable, NoiseLike], list[NoiseLike]]:
        """Return the estimates by annotator, or one named None, and each one's truth if any."""
        estimates, truth = self.noise_function, self.truth
        if not isinstance(estimates, Mapping):
            if annotators is not None:
                raise ValueError(f"annotators={annotators!r}, but there is one noise function.")
            estimates = {None: estimates}
        elif not estimates or self.band is not None:
            raise ValueError(
                f"noise_function is a dict of {len(estimates)} annotators, which needs at least "
                "one and band=None. Pass the shared noise function instead."
            )
        if not isinstance(truth, Mapping):
            return estimates, [] if truth is None else [truth] * len(estimates)
        if missing := [name for name in estimates if name not in truth]:
            raise ValueError(f"truth has no noise function for the annotators {missing}.")
        return estimates, [truth[name] for name in estimates]


def find_indices(selection: ArrayLike, names: Sequence[object], parameter: str) -> list[int]:
    """Return the index in `names` of one selected name, or of each in a list."""
    selected = np.array(selection, dtype=object, ndmin=1).tolist()
    if unknown := [name for name in selected if name not in names]:
        raise ValueError(f"{parameter} includes {unknown}, which are not among {names}.")
    return [names.index(name) for name in selected]


def _interpolate_band(
    band: NoiseBand, estimate: NoiseLike, times: np.ndarray, label: object, k: int
) -> list[np.ndarray]:
    """Return the limits of class k's flip rate. The band has the estimate's own class order."""
    estimate = select_reference_noise([estimate])
    if estimate._classes is not None:
        k = estimate.classes.tolist().index(label)
    clock = estimate.clock
    knots, positions = clock.to_positions(band.times), clock.to_positions(times)
    return [
        np.interp(positions, knots, 1 - np.asarray(limit)[:, k, k], period=clock.period)
        for limit in (band.upper, band.lower)
    ]


def _add_legend_entry(ax: Axes, label: str, **style: Any) -> None:
    """Add an empty line for the legend, once however many displays share the axes."""
    if label not in ax.get_legend_handles_labels()[1]:
        ax.add_artist(Line2D([], [], label=label, **style))
