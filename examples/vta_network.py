"""Classify a photo with ResNet-18 on the VTA simulator: `python -m examples.vta_network PHOTO`.

One command quantises the ONNX model, chooses the layers for the accelerator, and tiles them.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import safetensors.numpy

import stepwell
from benchmarks.models import resnet18
from examples import classify
from stepwell import relay
from stepwell.contrib import debug_executor, graph_executor
from stepwell.vta.testing import simulator


def run_on_vta(model: onnx.ModelProto, image: np.ndarray, folder: Path) -> np.ndarray:
    """The logits for `image`, which are checked against the float model's in NumPy."""
    folder.mkdir(parents=True, exist_ok=True)
    source, samples, archive = (folder / name for name in ("model.onnx", "samples.npz", "vta.tar"))
    onnx.save(model, source)
    # A few dozen real inputs would calibrate better. These two at least are not the image itself.
    np.savez(samples, data=np.concatenate([image[..., ::-1], image[..., ::-1, :]]))
    command = ["compile", source, "--target", "vta", "--calibration", samples, "-o", archive]
    print("$ stepwell", *command, flush=True)
    subprocess.run([sys.executable, "-m", "stepwell.tools.cli", *command], check=True)

    instance = stepwell.runtime.load_module(archive)["default"](stepwell.ext_dev(0))
    print(f"\n{debug_executor.GraphModuleDebug(instance).profile(data=image)}\n")
    module = graph_executor.GraphModule(instance)
    simulator.clear_stats()
    module.run(data=image)
    for name, count in simulator.stats().items():
        print(f"{name:<18}{count:>12,}")

    logits = module.get_output(0).numpy()[0]
    mod, params = relay.frontend.from_onnx(model)
    exact = relay.create_executor("debug", mod, params=params).evaluate()(image).numpy()[0]
    correlation = np.corrcoef(logits, exact)[0, 1]
    print(f"\nCorrelation with the float model's logits: {correlation:.3f}")
    assert correlation > 0.9
    return logits


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", nargs="?", type=Path, default=Path(__file__).with_name("cat.jpg"))
    parser.add_argument("--folder", type=Path, default=Path("build/vta"))
    options = parser.parse_args(arguments)
    try:
        image = classify.preprocess(options.photo).astype(np.float32)
    except OSError as error:
        sys.exit(f"Cannot read the photo: {error}")

    weights = classify.download(*classify.WEIGHTS)
    if weights is None:
        print("Using seeded weights instead, so the classes below mean nothing.")
    config = classify.download(*classify.LABELS) if weights else None
    labels = json.loads(config.read_text())["id2label"] if config else {}
    model = resnet18(safetensors.numpy.load_file(weights) if weights else None)

    logits = run_on_vta(model, image, options.folder)
    odds = np.exp(logits - logits.max())
    print(f"{options.photo.name} shows:")
    for index in np.argsort(-logits)[:5]:
        print(f"  {odds[index] / odds.sum():6.1%}  {labels.get(str(index), f'class {index}')}")


if __name__ == "__main__":
    main()
