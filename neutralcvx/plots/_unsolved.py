"""A strip outside the axes for runs that have no time to show."""

from collections.abc import Mapping
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.transforms import Affine2D, ScaledTranslation, blended_transform_factory

from neutralcvx.plots._style import line_sizes

_GAP = 5  # points between the axes and the strip


def draw_unsolved(
    ax: Axes, places: Mapping[Any, Any], styles: Mapping[Any, Any], *, time_axis: str
) -> None:
    """Give each solver a lane beyond the end of the time axis, with a mark at each of its `places`.

    The places are in the units of the other axis, which the strip shares.
    """
    if not places:
        return
    lane = line_sizes()["markersize"] + 1.5
    thickness = lane * (len(places) + 0.6)
    # The strip's thickness is in points, so that its marks stay apart on axes of any size.
    corner = ScaledTranslation(1, 1, ax.transAxes)  # type: ignore[arg-type]
    points = Affine2D().scale(1 / 72) + ax.figure.dpi_scale_trans + corner
    size = mpl.rcParams["ytick.labelsize"]
    if time_axis == "y":
        transform = blended_transform_factory(ax.transAxes, points)
        strip = ax.inset_axes((0, _GAP, 1, thickness), transform=transform, sharex=ax)
        strip.set_ylim(-0.8, len(places) - 0.2)
        strip.set_ylabel("not\nsolved", rotation=0, ha="right", va="center", size=size)
    else:
        transform = blended_transform_factory(points, ax.transAxes)
        strip = ax.inset_axes((_GAP, 0, thickness, 1), transform=transform, sharey=ax)
        strip.set_xlim(-0.8, len(places) - 0.2)
        strip.set_ylabel("not solved", size=size, labelpad=2)
        strip.yaxis.set_label_position("right")
    strip.set_facecolor("0.92")
    strip.spines[:].set_visible(False)
    strip.tick_params(which="both", left=False, bottom=False, labelleft=False, labelbottom=False)
    for number, (name, along) in enumerate(places.items()):
        lanes = [number] * len(along)
        xy = (along, lanes) if time_axis == "y" else (lanes, along)
        strip.plot(*xy, **line_sizes() | styles[name] | {"linestyle": "none"})
