"""What the launcher asks of NVIDIA's driver, which here is a stand-in in a child process."""

import gc
import multiprocessing
import os
import shutil
from concurrent.futures import ProcessPoolExecutor

import pytest

import stepwell
from stepwell import RunError, TargetError, nd
from stepwell._building import build
from stepwell.lowering.pipelines import Options
from stepwell.runtime.executable import Instance
from stepwell.runtime.gpu.cuda_driver import context_of
from stepwell.runtime.profile import profile
from tests.cuda_stand_in import StandIn
from tests.harness import imported, ints, normal, single_op
from tests.test_gpu_usage import FIRST, MODEL, SECOND, assert_right

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
driver = StandIn(capability=(8, 6))


def install(folder):
    driver.install(folder)


@pytest.fixture(scope="module")
def child(tmp_path_factory):
    context, folder = multiprocessing.get_context("spawn"), tmp_path_factory.mktemp("driver")
    with ProcessPoolExecutor(1, context, install, (folder,)) as pool:
        yield pool


def instance_of(model, target="nvptx"):
    return Instance(build(*imported(model), Options(target)).load())


def run(instance, *inputs):
    for position, array in enumerate(inputs):
        instance.set_input(position, array)
    instance.run()
    return instance.output(0)


def a_model_replays_as_one_graph_and_copies_only_inputs_and_outputs():
    instance = instance_of(MODEL)
    for data in (FIRST, SECOND):
        assert_right(run(instance, data), data)
    driver.calls.clear()
    assert_right(run(instance, FIRST), FIRST)
    made = {name: n for name, n in driver.calls.items() if not name.startswith("cuCtx")}
    once = ["cuMemcpyHtoD", "cuGraphLaunch", "cuMemcpyDtoH"]
    assert made == dict.fromkeys(once, 1) | {"cuStreamSynchronize": 2}


def everything_is_freed():
    gc.collect()
    before = set(driver.live)
    instance = instance_of(MODEL)
    run(instance, FIRST)
    assert [call.seconds > 0 for call in profile(instance, 1).calls] == [True, True]
    assert set(driver.live) > before
    del instance
    gc.collect()
    assert set(driver.live) == before


def a_failed_check_spoils_only_its_own_run():
    table = normal(5, 8)
    instance = instance_of(single_op("Gather", table, ints(1, 2), variable=2)[0])
    failures = instance.executable.manifest["failures"]
    driver.failure_numbers = {message: k + 1 for k, message in enumerate(failures)}
    for _ in range(2):  # one by one, and then as a graph
        with pytest.raises(RunError, match=r"'layer'.*outside"):
            run(instance, table, ints(1, 5))
        assert (run(instance, table, ints(4, 0)) == table[[4, 0]]).all()


def a_fault_names_the_layer():
    instance, driver.faulty = instance_of(single_op("Relu", FIRST)[0]), True
    with pytest.raises(RunError, match=r"nodes layer.*ILLEGAL_ADDRESS.*emulate"):
        run(instance, FIRST)
    driver.faulty = False


def what_the_device_cannot_do_is_explained():
    with pytest.raises(TargetError, match=r"newer than this stand-in.*-mcpu=sm_86"):
        instance_of(MODEL, "nvptx -mcpu=sm_90")
    with pytest.raises(RunError, match="cannot allocate 8,589,934,592 bytes on the GPU"):
        nd.empty([1 << 31], device=stepwell.cuda())
    for index in (1, -1, "0"):
        with pytest.raises(TargetError, match=rf"no cuda\({index!r}\): this machine has 1 GPU"):
            nd.empty([1], device=stepwell.cuda(index))


def a_busy_device_does_not_exist():
    context_of.cache_clear()
    driver.busy = True
    with pytest.raises(TargetError, match=r"cuda\(0\) cannot be used.*OUT_OF_MEMORY"):
        nd.empty([1], device=stepwell.cuda())
    assert not stepwell.cuda().exist
    driver.busy = False


def an_old_driver_is_explained():
    with pytest.raises(TargetError, match=r"too old for the installed cuda-bindings.*cuMemGetInfo"):
        context_of(0).call("cuMemGetInfo")  # which the stand-in lacks


def a_forked_child_is_refused():
    array = nd.array(FIRST, stepwell.cuda())
    if not (process := os.fork()):
        try:
            array.numpy()
        except TargetError as error:
            context_of.cache_clear()  # as for a device that the parent never used
            os._exit("forkserver" not in str(error) or stepwell.cuda().exist)
        os._exit(2)
    assert os.waitpid(process, 0)[1] == 0


@pytest.mark.parametrize(
    "scenario",
    [
        a_model_replays_as_one_graph_and_copies_only_inputs_and_outputs,
        everything_is_freed,
        a_failed_check_spoils_only_its_own_run,
        a_fault_names_the_layer,
        what_the_device_cannot_do_is_explained,
        a_busy_device_does_not_exist,
        an_old_driver_is_explained,
        a_forked_child_is_refused,
    ],
)
def test_launcher(scenario, child):
    child.submit(scenario).result()
