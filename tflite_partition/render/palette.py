"""One colour for each place where a node can run, the same in every picture."""

from tflite_partition.delegates.plan import Plan

CPU = "CPU"

# Light enough for black text. `html/report.css` has darker shades of the same hues.
FILLS = {"cpu": "#e2e5ea", "flex": "#fdc9a0", "first": "#a9d1fb", "second": "#a8e6c5", "third": "#dcc8fa"}
_ROLES = ("first", "second", "third")


def roles(plan: Plan) -> dict[str | None, str]:
    """A key of `FILLS` for each `NodeSubset.delegate`."""
    names = dict.fromkeys(each.delegate.name for each in plan.outcomes if not each.delegate.is_fallback)
    fallbacks: dict[str | None, str] = {
        each.delegate.name: "flex" for each in plan.outcomes if each.delegate.is_fallback
    }
    return {None: "cpu", **fallbacks, **{name: _ROLES[i % len(_ROLES)] for i, name in enumerate(names)}}
