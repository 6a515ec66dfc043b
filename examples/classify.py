"""Classify a photo with a pretrained ResNet-18: `python -m examples.classify PHOTO`.

The default photo is of Chelsea the cat, by Stefan van der Walt, who released it under CC0.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import safetensors.numpy
from PIL import Image, ImageOps

import stepwell
from benchmarks.models import resnet18
from stepwell.contrib import graph_executor

WEIGHTS = ("timm/resnet18.a1_in1k", "model.safetensors")
LABELS = ("microsoft/resnet-50", "config.json")  # for its list of ImageNet's class names
DUMPS = {
    "relay": ("relay.mlir", "the graph, as imported"),
    "fused": ("fused.mlir", "the graph, optimised and grouped into kernels"),
    "te": ("te.mlir", "each kernel's computation and schedule"),
    "tir": ("tir.mlir", "loops over buffers"),
    "low-tir": ("low-tir.mlir", "flat, vectorised and threaded"),
    "ll": ("ll", "LLVM IR"),
}


def download(repository: str, name: str) -> Path | None:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils import logging

    logging.set_verbosity_error()
    try:
        return Path(hf_hub_download(repository, name))
    except Exception as error:  # the hub and its HTTP client have many ways to say "no network"
        print(f"Could not download {repository} ({type(error).__name__}); is there a network?")
        return None


def preprocess(photo: Path) -> np.ndarray:
    """Crop and normalise, as the weights were trained."""
    upright = ImageOps.exif_transpose(Image.open(photo)).convert("RGB")
    pixels = np.asarray(ImageOps.fit(upright, (224, 224), Image.Resampling.BICUBIC, bleed=0.025))
    return ((pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)[None]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", nargs="?", type=Path, default=Path(__file__).with_name("cat.jpg"))
    parser.add_argument("--folder", type=Path, default=Path("build/demo"))
    options = parser.parse_args(arguments)
    try:
        image = preprocess(options.photo)
    except OSError as error:
        sys.exit(f"Cannot read the photo: {error}")

    weights = download(*WEIGHTS)
    if weights is None:
        print("Using seeded weights instead, so the classes below mean nothing.")
    config = download(*LABELS) if weights else None
    labels = json.loads(config.read_text())["id2label"] if config else {}
    options.folder.mkdir(parents=True, exist_ok=True)
    model, archive = options.folder / "resnet18.onnx", options.folder / "resnet18.tar"
    onnx.save(resnet18(safetensors.numpy.load_file(weights) if weights else None), model)
    np.savez(options.folder / "photo.npz", data=image)

    command = ["compile", str(model), "-o", str(archive), "--dump-code", ",".join(DUMPS)]
    print("$ stepwell", *command, flush=True)
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "stepwell.tools.cli", *command], check=True)
    print(f"Compiled in {time.perf_counter() - start:.1f} s.\n")

    device = stepwell.cpu()
    module = graph_executor.GraphModule(stepwell.runtime.load_module(archive)["default"](device))
    module.run(data=image)
    logits = module.get_output(0).numpy()[0]
    odds = np.exp(logits - logits.max())
    print(f"{options.photo.name} shows:")
    for index in np.argsort(-logits)[:5]:
        print(f"  {odds[index] / odds.sum():6.1%}  {labels.get(str(index), f'class {index}')}")
    print(f"\nOne image takes {module.benchmark(device).median * 1000:.1f} ms.\n")
    print("Each level of the compiler, as text:")
    for suffix, meaning in DUMPS.values():
        print(f"  {f'{archive}.{suffix}':42}{meaning}")


if __name__ == "__main__":
    main()
