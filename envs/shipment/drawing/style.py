"""The colours and the legend that the shipment drawings share."""

from collections.abc import Mapping

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from dispatchlab.envs.shipment.task import Congestion

CONGESTION_COLOURS: dict[str, str] = dict(
    zip(Congestion, ("#2a9d8f", "#9ccc65", "#f4c542", "#e76f51", "#444444"), strict=True)
)


def add_legend(figure: Figure, colours: Mapping[str, str]) -> None:
    keys = [Patch(color=colour, label=label) for label, colour in colours.items()]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), handlelength=1, columnspacing=1)
