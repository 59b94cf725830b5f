"""Makes an 8-bit network quantise each token by itself.

As exported, such a network takes one range for all the activations in a batch, so a text's neighbours sway its vector.
With a range for each token they don't, and the vectors are nearer to those of the full model.
"""

from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

_RUNTIME = "com.microsoft"  # The domain of ONNX Runtime's own operators.
_AXES_ARE_INPUTS = 18  # From this opset on.


def quantised_by_token(network: Path) -> bytes:
    """The network with each `DynamicQuantizeLinear, MatMulInteger, Cast, Mul` replaced. All else is left as it is."""
    model = onnx.load(network)
    opsets = {each.domain: each.version for each in model.opset_import}
    if _RUNTIME not in opsets:
        model.opset_import.append(helper.make_opsetid(_RUNTIME, 1))
    graph = _Graph(opsets[""])
    makers = {output: node for node in model.graph.node for output in node.output}

    def maker(node: NodeProto | None, at: int, kind: str) -> NodeProto | None:
        found = makers.get(node.input[at]) if node else None
        return found if found and found.op_type == kind else None

    for node in model.graph.node:
        last = node if node.op_type == "Mul" else None
        product, scales = maker(maker(last, 0, "Cast"), 0, "MatMulInteger"), maker(last, 1, "Mul")
        quantiser = maker(product, 0, "DynamicQuantizeLinear")
        if product and scales and quantiser and scales.input[0] == quantiser.output[1]:
            levels, step = graph.quantised(quantiser.input[0])
            inputs = [levels, product.input[1], step, scales.input[1], graph.zero, *product.input[3:]]
            graph.nodes.append(helper.make_node("MatMulIntegerToFloat", inputs, node.output, domain=_RUNTIME))
        else:
            graph.nodes.append(node)
    nodes = _needed(graph.nodes, {output.name for output in model.graph.output})
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    return bytes(model.SerializeToString())


class _Graph:
    """Nodes in the order in which they run."""

    def __init__(self, opset: int) -> None:
        self.nodes: list[NodeProto] = []
        self._opset, self._numbers = opset, count()
        self._quantised: dict[str, tuple[str, str]] = {}
        self.zero, self._minus_one = self._constant(np.uint8(128)), self._constant([-1])
        self._levels = self._constant(np.float32(127))

    def quantised(self, tensor: str) -> tuple[str, str]:
        """The tensor as bytes around `zero`, and the size of a step for each token."""
        if tensor not in self._quantised:
            add = self._add
            largest = add("Max", self._reduced("ReduceMax", tensor), add("Neg", self._reduced("ReduceMin", tensor)))
            step = add("Div", largest, self._levels)
            steps = add("Reshape", step, self._minus_one)
            zeros = add("Expand", self.zero, add("Shape", steps))
            levels = add("QuantizeLinear", add("Flatten", tensor, axis=-1), steps, zeros, axis=0, domain=_RUNTIME)
            self._quantised[tensor] = add("Reshape", levels, add("Shape", tensor)), step
        return self._quantised[tensor]

    def _reduced(self, kind: str, tensor: str) -> str:
        if self._opset >= _AXES_ARE_INPUTS:
            return self._add(kind, tensor, self._minus_one)
        return self._add(kind, tensor, axes=[-1])

    def _constant(self, value: Any) -> str:
        return self._add("Constant", value=numpy_helper.from_array(np.asarray(value)))

    def _add(self, kind: str, *inputs: str, **attributes: Any) -> str:
        output = f"by_token/{next(self._numbers)}"
        self.nodes.append(helper.make_node(kind, inputs, [output], **attributes))
        return output


def _needed(nodes: list[NodeProto], outputs: set[str]) -> list[NodeProto]:
    """ONNX Runtime also runs a node whose result is not used."""
    kept = []
    for node in reversed(nodes):
        if not outputs.isdisjoint(node.output):
            kept.append(node)
            outputs.update(node.input)
    return kept[::-1]
