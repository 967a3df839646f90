"""What the real delegate does with a model, asked in a process of its own."""

from typing import Any, NamedTuple

from tests.support.oracles import gpu, nnapi, vela
from tests.support.oracles.interpreter import interpreter_plans
from tests.support.oracles.isolation import isolated
from tests.support.oracles.prepared import prepared_tensors
from tflite_partition.graph.model import Model

CHAINS = {
    "xnnpack": ("flex", "xnnpack"),
    "gpu": ("gpu",),
    "gpu-classic": ("gpu-classic",),
    "gpu-classic-xnnpack": ("gpu-classic", "xnnpack"),
    "ethos-u55": ("ethos-u55",),
    "ethos-u65": ("ethos-u65",),
    "ethos-u85": ("ethos-u85",),
    **{f"nnapi@{level}": ("flex", f"nnapi@{level}") for level in range(27, 32)},
}
PREPARE = "prepare"  # no delegate: what the CPU kernels do before a static-only one is asked
REFUSED = "refused"  # the answer where dynamic tensors keep a static-only delegate out


class Truth(NamedTuple):
    answer: Any  # plans, Vela's placement, REFUSED, or None if the runtime cannot take the model
    log: str


def ask(delegate: str, model: Model) -> Truth:
    data = bytes(model.data)
    if delegate == PREPARE:
        return Truth(*isolated(prepared_tensors, data))
    if delegate.startswith("ethos"):
        return _ask_vela(delegate, data)
    if "classic" in delegate:
        gpu.classic_selector()  # loaded once, before the forks
    if delegate == "gpu":
        # Only the real kernels mark a composite's body as skipped.
        composites = any(node.op == "STABLEHLO_COMPOSITE" for each in model.subgraphs for node in each.nodes)
        answer, log = isolated(gpu.gpu_plans, data, composites)
    elif delegate.startswith("nnapi"):
        nnapi.constructor()  # loaded once, before the forks
        answer, log = isolated(nnapi.nnapi_plans, data, int(delegate.partition("@")[2]))
    else:
        answer, log = isolated(interpreter_plans, data, CHAINS[delegate])
    if "only supports static-sized tensors" in log:
        return Truth(REFUSED, log)
    return Truth(None if "Restored original execution plan" in log else answer or None, log)


def _ask_vela(delegate: str, model: bytes) -> Truth:
    try:
        placed = vela.placement(model, delegate)
    except vela.VelaFailed as failure:
        return Truth(None, str(failure))
    log = "\n".join(f"{op} -> {tensor}: {why}" for op, tensor, why in placed.reasons)
    return Truth(placed if placed.npu or placed.cpu else None, log)
