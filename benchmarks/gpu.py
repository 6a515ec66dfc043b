"""Check outputs on a GPU, and then time them beside PyTorch, in float32 with TF32 off.

Inputs are already on the device, and a time is from a call until the device has finished.
"""

import argparse
import multiprocessing
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

import stepwell
from benchmarks import models, transformers
from benchmarks.engines import Inputs, onnxruntime_runner
from benchmarks.network import Network
from benchmarks.timing import alternate, header, row
from stepwell.contrib.graph_executor import GraphModule
from stepwell.support.host import usable_cores
from stepwell.targets.gpu import OPTIONS, architecture_for

TOLERANCE = 1e-4
"""Of the largest magnitude in ONNX Runtime's output."""
_WARM_UPS = 3


def _matmul(size: int) -> tuple[onnx.ModelProto, Inputs]:
    net, operands = Network(), np.random.default_rng(1).standard_normal((2, size, size), np.float32)
    product = net.node("MatMul", [net.input(name, [size, size]) for name in "ab"])
    return net.finish(product), dict(zip("ab", operands, strict=True))


def _resnet50(batch: int) -> tuple[onnx.ModelProto, Inputs]:
    shape = [batch, *models.IMAGE[1:]]
    images = np.random.default_rng(1).standard_normal(shape, np.float32)
    return models.resnet50(shape=shape), {"data": images}


FAMILIES = {"matmul": _matmul, "resnet50": _resnet50, "minilm": transformers.seeded_minilm}
CASES = ("matmul-4096", "matmul-1024", "resnet50-1", "resnet50-32", "minilm-1", "minilm-32")
"""A family, and its matrices' side or its batch."""


class Case(NamedTuple):
    family: str
    model: Path
    inputs: Inputs

    @classmethod
    def write(cls, name: str, folder: Path) -> "Case":
        family, size = name.split("-")
        model, inputs = FAMILIES[family](int(size))
        onnx.save(model, path := folder / f"{name}.onnx")
        return cls(family, path, inputs)


class Entrant(NamedTuple):
    run: Callable[[], object]
    """It returns when the device has finished."""
    output: Callable[[], np.ndarray]


def describe_gpu() -> tuple[str, str, int]:
    """A line about it, its architecture, and its number of multiprocessors."""
    import torch

    if not torch.cuda.is_available():
        sys.exit(f"PyTorch {torch.__version__} finds no CUDA device, which this benchmark needs")
    gpu = torch.cuda.get_device_properties(0)
    line = f"{gpu.name}; stepwell {stepwell.__version__}, torch {torch.__version__}"
    line += f", CUDA {torch.version.cuda}, cuDNN {torch.backends.cudnn.version()}"
    return line, architecture_for(10 * gpu.major + gpu.minor), gpu.multi_processor_count


def build(case: Case, target: str, number: int, flags: Sequence[str]) -> Path | None:
    archive, start = case.model.with_suffix(f".{number}.tar"), time.perf_counter()
    command = [sys.executable, "-m", "stepwell.tools.cli", "compile", case.model, *flags]
    failed = subprocess.run([*command, "--target", target, "-o", archive], check=False).returncode
    verb, seconds = "FAILED to compile" if failed else "compiled", time.perf_counter() - start
    print(f"{verb} {case.model.stem} for {target} in {seconds:.0f} s", file=sys.stderr)
    return None if failed else archive


def stepwell_entrant(archive: Path, inputs: Inputs) -> Entrant:
    device = stepwell.cuda()
    module = GraphModule(stepwell.runtime.load_module(archive)["default"](device))
    module.set_input(**inputs)

    def run() -> None:
        module.run()
        device.sync()

    return Entrant(run, lambda: module.get_output(0).numpy())


def pytorch_entrants(case: Case) -> list[Entrant]:
    """Eager, and replayed as a CUDA graph."""
    import torch

    from benchmarks.torch_models import twin

    model = twin(case.family, onnx.load(case.model), "cuda")
    inputs = [torch.tensor(array, device="cuda") for array in case.inputs.values()]
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):  # cuDNN chooses its algorithms before the capture
        for _ in range(_WARM_UPS):
            model(*inputs)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        captured = model(*inputs)

    def eager() -> None:
        model(*inputs)
        torch.cuda.synchronize()

    def replay() -> None:
        graph.replay()
        torch.cuda.synchronize()

    return [
        Entrant(eager, lambda: model(*inputs).cpu().numpy()),
        Entrant(replay, lambda: captured.cpu().numpy()),
    ]


def error_of(entrant: Entrant, expected: np.ndarray) -> float:
    """The worse of two runs, since the first may take another path than those that are timed."""
    errors = []
    for _ in range(2):
        entrant.run()
        if (actual := entrant.output()).shape != expected.shape:
            return np.inf
        errors.append(np.abs(actual - expected).max() / np.abs(expected).max())
    return float(np.max(errors))


def compare(case: Case, archives: dict[str, Path], rounds: int) -> bool:
    """Print a row for each target, and return whether all the outputs were right."""
    import torch

    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    expected = onnxruntime_runner(case.model, case.inputs, usable_cores())()
    with torch.inference_mode():
        peers, all_right = pytorch_entrants(case), True
        theirs = np.max([error_of(peer, expected) for peer in peers])
        for target, archive in archives.items():
            ours = error_of(own := stepwell_entrant(archive, case.inputs), expected)
            figures = ["WRONG", "", "", "", ""]
            if right := ours <= TOLERANCE and theirs <= TOLERANCE:
                *times, eager, graph = alternate([e.run for e in (own, *peers)], rounds, 0)
                figures = [*(f"{ms:.3f}" for ms in times), f"{eager:.2f}", f"{graph:.2f}"]
            all_right &= bool(right)
            print(
                row(case.model.stem, target, *figures, f"{ours:.0e}", f"{theirs:.0e}"), flush=True
            )
    return all_right


def in_a_new_process(function: Callable[..., Any], *arguments: object) -> Any:
    """A kernel's fault spoils its process's use of the GPU, but must not cost the other cases."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument(
        "--targets",
        nargs="+",
        default=["cuda", "nvptx"],
        help="a bare cuda or nvptx is for the device's own architecture",
    )
    parser.add_argument("--tuning-records", help="compile with these")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--folder", type=Path, default=Path("build/benchmarks/gpu"))
    arguments = parser.parse_args()
    if find_spec("torch") is None:
        sys.exit("this benchmark needs PyTorch with CUDA: pip install torch")
    line, architecture, count = in_a_new_process(describe_gpu)
    print(line, flush=True)
    options = {k: f" -{OPTIONS[k][0]}={architecture} -multiprocessors={count}" for k in OPTIONS}
    flags = ["--tuning-records", arguments.tuning_records] if arguments.tuning_records else []
    arguments.folder.mkdir(parents=True, exist_ok=True)

    with ThreadPoolExecutor(usable_cores()) as pool:
        cases = list(pool.map(lambda name: Case.write(name, arguments.folder), arguments.cases))
        builds = [
            {
                target: pool.submit(build, case, target + options.get(target, ""), number, flags)
                for number, target in enumerate(arguments.targets)
            }
            for case in cases
        ]

    times = (f"{name} (ms)" for name in ("Stepwell", "PyTorch eager", "PyTorch graph"))
    ratios, errors = ("Ratio to eager", "Ratio to graph"), ("Error", "PyTorch's error")
    print(header("Case", "Target", *times, *ratios, *errors), flush=True)
    failed = []
    for case, own in zip(cases, builds, strict=True):
        archives = {target: path for target, job in own.items() if (path := job.result())}
        try:
            right = archives and in_a_new_process(compare, case, archives, arguments.rounds)
        except (stepwell.StepwellError, RuntimeError) as error:
            right = False
            print(f"{case.model.stem}: {error.__cause__ or error}", file=sys.stderr)
        if not right or len(archives) < len(own):
            failed.append(case.model.stem)
    if failed:
        sys.exit(f"these failed, or were more than {TOLERANCE:g} off: {', '.join(failed)}")


if __name__ == "__main__":
    main()
