"""The results as JSON."""

import json
from collections.abc import Sequence
from typing import Any

from tflite_partition.gate.results import Remark, Result
from tflite_partition.render.formats import View
from tflite_partition.render.gate.messages import caveats, has_passed, sentence, totals

SCHEMA_VERSION = 1


def render(results: Sequence[Result], view: View) -> str:
    document = {
        "schema_version": SCHEMA_VERSION,
        "passed": has_passed(results),
        "summary": totals(results),
        "caveats": caveats(results),
        "models": [_model(result) for result in results],
    }
    return json.dumps(document) + "\n"


def _model(result: Result) -> dict[str, Any]:
    findings = [_finding(each) for each in result.findings]
    return {"path": result.path, "status": result.status, "error": result.error, "findings": findings}


def _finding(finding: Remark) -> dict[str, Any]:
    return {
        "kind": finding.kind,
        "policy": finding.policy or None,
        "chain": finding.chain,
        "message": sentence(finding),
        "ops": [
            {"op": culprit.op, "nodes": [{"subgraph": graph, "node": node} for graph, node in culprit.nodes]}
            for culprit in finding.culprits
        ],
    }
