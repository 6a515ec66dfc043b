"""A pass written outside Stepwell: `x ** 2` and `x ** 3` become multiplications.

Run it with `python -m examples.custom_pass`.
"""

import numpy as np

import stepwell
from stepwell import extend, relay
from stepwell.contrib import graph_executor


@extend.rewrite("relay.power", opt_level=1)
def expand_powers(call):
    base, exponent = call.args
    if not isinstance(exponent, relay.Constant) or exponent.data.shape != ():
        return None
    match exponent.data.numpy().item():
        case 2:
            return base * base
        case 3:
            return base * base * base
    return None


def main():
    x = relay.var("x", shape=(4, 16))
    cubic = x + 0.044715 * relay.power(x, 3.0)
    mod = stepwell.IRModule.from_expr(0.5 * x * (1 + relay.tanh(0.7978846 * cubic)))
    print(f"Before:\n{mod}")

    # On its own, or in sequence with Stepwell's passes, it gives a new module.
    passes = stepwell.transform.Sequential([expand_powers, relay.transform.FoldConstant()])
    print(f"After:\n{passes(mod)}")

    # As part of a build, it runs on the IR of the level that it is added to.
    config = {"stepwell.add_pass": [("relay", expand_powers)]}
    with stepwell.transform.PassContext(opt_level=3, config=config):
        lib = relay.build(mod, target="llvm")

    data = np.linspace(-3, 3, 64, dtype=np.float32).reshape(4, 16)
    module = graph_executor.GraphModule(lib["default"](stepwell.cpu()))
    module.run(x=data)
    expected = 0.5 * data * (1 + np.tanh(0.7978846 * (data + 0.044715 * data**3)))
    np.testing.assert_allclose(module.get_output(0).numpy(), expected, atol=1e-6)
    print("The compiled result matches NumPy.")


if __name__ == "__main__":
    main()
