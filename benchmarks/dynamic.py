"""One archive for every size: MiniLM against its static build, and distilgpt2 with a growing cache.

python -m benchmarks.dynamic minilm
python -m benchmarks.dynamic distilgpt2
"""

import argparse
import functools
import os
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import safetensors.numpy
from huggingface_hub import hf_hub_download

import stepwell
from benchmarks import decoder
from benchmarks.timing import alternate, header, row
from stepwell import relay
from stepwell.contrib.graph_executor import GraphModule

Run = Callable[[decoder.Arrays], list[np.ndarray]]

_CHECKED = [(1, 1), (1, 2), (2, 7), (3, 16), (4, 17), (5, 33), (6, 64), (7, 100), (8, 129)]
_CHECKED += [(1, 128), (1, 511), (2, 512)]
_TIMED = [(1, 8), (1, 128), (8, 64)]
_PROMPT = [[464, 3139, 286, 4881, 318]]
"""GPT-2's tokens for "The capital of France is"."""
_NEW_TOKENS = 32


def compiled(model: onnx.ModelProto, shapes: Mapping[str, tuple[int, int]] | None = None) -> Run:
    """Through an archive. Without `shapes`, it serves any."""
    graph, _ = relay.frontend.from_onnx(model, shapes, dynamic=shapes is None)
    with tempfile.TemporaryDirectory() as folder, stepwell.transform.PassContext(opt_level=3):
        relay.build(graph, "llvm").export_library(path := Path(folder, "model.tar"))
        module = GraphModule(stepwell.runtime.load_module(path)["default"](stepwell.cpu()))

    def run(inputs: decoder.Arrays) -> list[np.ndarray]:
        module.run(**inputs)
        return [module.get_output(k).numpy() for k in range(module.get_num_outputs())]

    return run


def in_onnxruntime(model: onnx.ModelProto, threads: int) -> Run:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda inputs: session.run(None, inputs)


def _sentences(batch: int, length: int) -> dict[str, np.ndarray]:
    """Seeded, and each padded from another place."""
    random = np.random.default_rng([batch, length])
    real = np.arange(length) <= random.integers(length // 2, length, (batch, 1))
    return {
        "input_ids": random.integers(0, 30522, (batch, length)),
        "attention_mask": real.astype(np.int64),
        "token_type_ids": random.integers(0, 2, (batch, length)),
    }


def minilm(threads: int, rounds: int) -> None:
    model = onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    dynamic, oracle = compiled(model), in_onnxruntime(model, threads)
    errors = [np.abs(dynamic(x := _sentences(*size))[0] - oracle(x)[0]).max() for size in _CHECKED]
    print(f"Largest difference from ONNX Runtime over {len(errors)} sizes: {np.max(errors):.1e}")
    if not np.max(errors) < 1e-3:
        raise SystemExit("the results differ")
    print(
        header("Size", "Dynamic ms", "Static ms", "ONNX Runtime ms", "/ static", "/ ONNX Runtime")
    )
    for size in _TIMED:
        inputs = _sentences(*size)
        runs = dynamic, compiled(model, dict.fromkeys(inputs, size)), oracle
        figures = alternate([functools.partial(run, inputs) for run in runs], rounds)
        print(row("{} x {}".format(*size), *(f"{figure:.2f}" for figure in figures)))


def distilgpt2(threads: int, rounds: int) -> None:
    stored = safetensors.numpy.load_file(
        hf_hub_download("distilbert/distilgpt2", "model.safetensors")
    )
    model = decoder.gpt2({k.removeprefix("transformer."): v for k, v in stored.items()}, heads=12)
    runners = [
        functools.partial(decoder.generate, model, run, np.array(_PROMPT), _NEW_TOKENS)
        for run in (compiled(model), in_onnxruntime(model, threads))
    ]
    ours, theirs = (generate() for generate in runners)
    print("Tokens:", *ours[0])
    if not np.array_equal(ours, theirs):
        raise SystemExit(f"ONNX Runtime generates {theirs[0]}")
    *times, ratio = alternate(runners, rounds)
    print(header("Stepwell ms a token", "ONNX Runtime ms a token", "Ratio"))
    print(row(*(f"{time / _NEW_TOKENS:.2f}" for time in times), f"{ratio:.2f}"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", choices=("minilm", "distilgpt2"))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    os.environ["STEPWELL_NUM_THREADS"] = str(arguments.threads)
    (minilm if arguments.model == "minilm" else distilgpt2)(arguments.threads, arguments.rounds)


if __name__ == "__main__":
    main()
