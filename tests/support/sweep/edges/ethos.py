"""Cases on each side of every Ethos-U rule, in `sweep.notation`."""

from tests.support.sweep.edges import ethos_graphs, ethos_nodes


def texts() -> list[str]:
    return [*ethos_nodes.texts(), *ethos_graphs.texts()]
