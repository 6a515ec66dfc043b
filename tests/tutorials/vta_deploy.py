"""A Relay graph on VTA, through a session. What TVM's scripts did by hand is accepted."""

import warnings

import numpy as np

import stepwell as tvm
from stepwell import relay, vta
from stepwell.contrib import graph_executor, utils
from stepwell.vta.testing import simulator
from stepwell.vta.top import graph_pack


def deploy(env, remote):
    weight = np.random.normal(size=(16, 16, 3, 3)).astype("float32")
    data = relay.var("data", shape=(env.BATCH, 16, 6, 6))
    out = relay.nn.relu(relay.nn.conv2d(data, relay.const(weight), padding=(1, 1)))
    mod = tvm.IRModule.from_expr(relay.Function([data], out))
    assert env.target.device_name == "vta"
    program = graph_pack(mod["main"], env.BATCH, env.BLOCK_OUT, env.WGT_WIDTH, start_name="cast")

    with vta.build_config(opt_level=3, disabled_pass={"AlterOpLayout"}), warnings.catch_warnings():
        warnings.simplefilter("ignore", tvm.StepwellWarning)  # it calibrates on random inputs
        graph, lib, params = relay.build(program, tvm.target.Target(env.target, env.target_host))
    temp = utils.tempdir()
    lib.export_library(temp.relpath("graphlib.tar"))
    remote.upload(temp.relpath("graphlib.tar"))
    ctx = remote.ext_dev(0)
    m = graph_executor.create(graph, remote.load_module("graphlib.tar"), ctx)

    image = np.random.uniform(-1, 1, (env.BATCH, 16, 6, 6)).astype("float32")
    m.set_input(**params)
    m.set_input("data", image)
    simulator.clear_stats()
    m.run()
    assert simulator.stats()["gemm_counter"] == 6 * 6 * 3 * 3
    assert m.module.time_evaluator("run", ctx, number=1, repeat=2)().mean > 0
    exact = relay.create_executor("debug", mod).evaluate()(image).numpy()
    result = m.get_output(0, tvm.nd.empty(exact.shape, "float32", ctx))
    tvm.testing.assert_allclose(result.numpy(), exact, atol=0.05 * exact.max())


vta.testing.run(deploy)
with vta.Environment({"LOG_BATCH": 1}):
    vta.testing.run(deploy)
