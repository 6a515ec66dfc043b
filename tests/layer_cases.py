"""Many one-node cases as one model, so that one compile checks them all."""

import itertools

import numpy as np
from onnx import helper

from tests.harness import check_import, check_model, make_model


def case(op_type, *operands, outputs=1, fixed=(), **attributes):
    """`fixed` lists the operands that must be constants."""
    return op_type, operands, outputs, fixed, attributes


def combinations(**choices):
    """Every way to pick one value for each attribute."""
    for values in itertools.product(*choices.values()):
        yield dict(zip(choices, values, strict=True))


def together(cases, opset=21, constant=()):
    """The model and its inputs. The operands at the positions in `constant` are not inputs."""
    nodes, inputs, constants = [], {}, {}
    for k, (op_type, operands, outputs, fixed, attributes) in enumerate(cases):
        names = ["" if operand is None else f"x{k}_{n}" for n, operand in enumerate(operands)]
        for n, (name, operand) in enumerate(zip(names, operands, strict=True)):
            if name:
                (constants if n in (*fixed, *constant) else inputs)[name] = np.asarray(operand)
        results = [f"y{k}_{n}" for n in range(outputs)]
        nodes.append(helper.make_node(op_type, names, results, f"layer{k}", **attributes))
    results = [name for node in nodes for name in node.output]
    return make_model(nodes, inputs, constants, results, opset), inputs


def check_compiled(cases, opset=21, tolerance=1e-5):
    check_model(*together(cases, opset), levels=[3], tolerance=tolerance)


def check_sweep(cases, opset=21, tolerance=1e-5, compile_every=8):
    """All through the reference, each operand in turn a constant, and some compiled."""
    cases = list(cases)
    for one in cases:
        for constant in ((), *((n,) for n in range(len(one[1])) if n not in one[3])):
            check_import(*together([one], opset, constant), tolerance)
    for turn, one in enumerate(cases[::compile_every]):
        check_model(*together([one], opset, [turn % 3 + 1]), tolerance=tolerance)
