"""What `fix` can do for a model, and the flags that it needs, known without loading its rewrites."""

from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from tflite_partition.analysis import rewritten
from tflite_partition.analysis.coverage import REAL_SHARE
from tflite_partition.analysis.route.origins import LOOP, SHAPES, Root
from tflite_partition.analysis.trials import NodeKey
from tflite_partition.delegates.plan import Coverage
from tflite_partition.errors import ConfigError
from tflite_partition.graph.model import OPTIONAL, Model, Tensor
from tflite_partition.graph.schema import DType

if TYPE_CHECKING:
    from tflite_partition.analysis.report import Report
    from tflite_partition.analysis.route.steps import Route

_EXAMPLE_SIZES = (224, 128, 64, 32, 16)


class FixPlan(NamedTuple):
    flags: list[str]
    steps: list[int]  # the places in the route of those that it has rewrites for
    flex_nodes: list[tuple[int, int]]  # (subgraph, node) of those that it has rewrites for
    versions: int  # nodes of other steps that only need their own op version
    faults: int  # nodes that fail or are computed wrongly, likewise
    removes_flex: bool  # all of it
    estimate: Coverage | None
    has_example_sizes: bool


def plan_fix(report: "Report") -> FixPlan | None:
    """None where it would only write a copy."""
    model, route = report.model, report.route
    if any(each.delegate.takes_positions for each in report.plan.outcomes) or rewritten.is_locked(model):
        return None
    graphs = model.subgraphs if report.totals.flex_nodes else ()
    flex = [
        (g, node) for g in graphs for node in g.nodes if node.is_flex and rewritten.has_flex_rewrite(g, node)
    ]
    faults = rewritten.curable_faults(report)
    steps = {
        place: step.root
        for place, step in enumerate(route.steps if route else ())
        if rewritten.has_rewrite(report, step)
    }
    if route and len(steps) < len(route.steps):
        steps = {place: root for place, root in steps.items() if _pays(route, root, steps.values())}
    raised = _raised_nodes(route, steps) if route else []
    estimate = route.without(steps.values(), raised).coverage if route and (steps or raised) else None
    if route and estimate and not _gains(report, estimate):
        steps, raised, estimate = {}, [], None
    if not (steps or raised or flex or faults):
        return None
    roots = set(steps.values())
    if any(g.tensors[t].type == DType.FLOAT64 for g, node in flex for t in node.inputs if t != OPTIONAL):
        roots.add(Root("type", "FLOAT64"))
    nodes = [*faults, *(key for place in steps for key in route.steps[place].nodes)] if route else faults
    needs_sizes = not roots.isdisjoint((SHAPES, LOOP)) or rewritten.needs_sizes(model, nodes)
    sizes, is_example = _size_flags(report) if needs_sizes else ([], False)
    opt_ins = ",".join(_opt_ins(model, roots))
    flags = [*report.invocation.shape_flags, *sizes, *(["--allow", opt_ins] if opt_ins else [])]
    places, removes_flex = (
        [(g.index, node.index) for g, node in flex],
        0 < report.totals.flex_nodes <= len(flex),
    )
    return FixPlan(flags, list(steps), places, len(raised), len(faults), removes_flex, estimate, is_example)


def _raised_nodes(route: "Route", cured: Mapping[int, Root]) -> list[NodeKey]:
    """Those that `fix` gives their own version though their step stays, if that moves real work."""
    raised = [key for place, step in enumerate(route.steps) if place not in cured for key in step.raised]
    if not raised:
        return []
    with_them, without = (route.without(cured.values(), also).coverage.macs for also in (raised, ()))
    return raised if with_them - without > REAL_SHARE * route.total_macs else []


def _pays(route: "Route", root: Root, cured: Collection[Root]) -> bool:
    """`fix` undoes a rewrite that stays outside the delegate's partition, behind a blocker that remains."""
    with_it, without = route.merit(cured), route.merit([each for each in cured if each != root])
    if route.drops_partitions:
        return with_it[0] - without[0] > REAL_SHARE * route.total_macs
    return with_it > without


def _gains(report: "Report", estimate: Coverage) -> bool:
    """`fix` undoes what gains nothing."""
    before = report.totals.delegates[report.target or 0]
    return estimate.macs >= before.macs and (estimate.nodes > before.nodes or estimate.macs > before.macs)


def _opt_ins(model: Model, roots: set[Root]) -> Iterator[str]:
    if Root("type", "INT64") in roots and any(tensor.type == DType.INT64 for tensor in _interface(model)):
        yield "int32-io"
    if Root("type", "FLOAT64") in roots:
        yield "float32"
    if LOOP in roots:
        yield "unroll"


def _interface(model: Model) -> Iterator[Tensor]:
    for index in {0, *(signature.subgraph for signature in model.signatures)}:
        graph = model.subgraphs[index]
        yield from (graph.tensors[t] for t in graph.inputs + graph.outputs if t != OPTIONAL)


def _size_flags(report: "Report") -> tuple[list[str], bool]:
    """For the inputs that the user gave no shape, and whether their sizes are only an example."""
    unsized = report.assumed_shapes
    has_batch = any(-1 not in each.signature[1:] for each in unsized)
    batch = ["--batch", "1"] if has_batch else []
    others = [each for each in unsized if -1 in each.signature[1:]]
    if not others:
        return batch, False
    from tflite_partition.facts.input_shapes import check_input_shapes

    shapes = {(each.subgraph, each.tensor): each.shape for each in others}
    for example in _EXAMPLE_SIZES:
        tried = {
            (each.subgraph, each.tensor): tuple(
                example if axis and free == -1 and size == 1 else size
                for axis, (free, size) in enumerate(zip(each.signature, each.shape, strict=False))
            )
            for each in others
        }
        try:
            check_input_shapes(report.model, tried)
        except ConfigError:
            continue
        shapes = tried
        break
    typed = dict.fromkeys(f"{e.name}={','.join(map(str, shapes[e.subgraph, e.tensor]))}" for e in others)
    return [*(word for shape in typed for word in ("--input-shape", shape)), *batch], True
