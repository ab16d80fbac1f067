"""Pictures of results. Each function returns a Matplotlib figure, and needs neither pyplot nor a display."""

from gpubio.errors import import_extra

import_extra("matplotlib", "plot", "Plotting")

from gpubio.plot.alignments import alignment  # noqa: E402
from gpubio.plot.architectures import domains  # noqa: E402
from gpubio.plot.distances import heatmap  # noqa: E402
from gpubio.plot.networks import spanning_tree  # noqa: E402
from gpubio.plot.profiles import species  # noqa: E402
from gpubio.plot.trees import tree  # noqa: E402
from gpubio.plot.workers import timeline  # noqa: E402

__all__ = ["alignment", "domains", "heatmap", "spanning_tree", "species", "timeline", "tree"]
