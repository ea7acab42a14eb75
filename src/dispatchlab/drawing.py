"""Figures in one style. Text in them is drawn as it stands, never as mathematics."""

import warnings
from collections.abc import Callable
from io import BytesIO

from matplotlib import rc_context, rcParams
from matplotlib.figure import Figure


def render(paint: Callable[[Figure], None], file_format: str = "svg") -> bytes:
    with rc_context(), warnings.catch_warnings():
        rcParams.update({"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "dispatchlab"})
        rcParams.update({"font.size": 9, "axes.titlesize": 10, "legend.frameon": False})
        rcParams.update({"axes.spines.top": False, "axes.spines.right": False})
        warnings.filterwarnings("ignore", "Glyph .* missing")  # an SVG uses the reader's own fonts
        figure, image = Figure(figsize=(4.8, 3.4), layout="constrained"), BytesIO()
        paint(figure)
        figure.savefig(
            image, format=file_format, dpi=200, metadata={"Date": None} if file_format == "svg" else None
        )
    return image.getvalue()
