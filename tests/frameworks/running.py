"""Running an imported model as a user would."""

import stepwell
from stepwell import relay
from stepwell.contrib.graph_executor import GraphModule


def predict(mod, params, inputs):
    runner = GraphModule(relay.build(mod, "llvm", params=params)["default"](stepwell.cpu()))
    runner.run(**inputs)
    return [runner.get_output(k).numpy() for k in range(runner.get_num_outputs())]
