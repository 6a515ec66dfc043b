"""How well int8 keeps a pretrained ResNet-18's answers: `python -m benchmarks.quantization`.

It is calibrated on crops of some of scikit-image's photos, and judged on crops of the others.
"""

import argparse
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy
import skimage.data
from PIL import Image

import stepwell
from benchmarks.models import resnet18
from examples.classify import WEIGHTS, download
from stepwell import relay

CALIBRATION_PHOTOS = ("astronaut.png", "coffee.png", "ihc.png", "rocket.jpg")
TEST_PHOTOS = (
    "chelsea.png",
    "motorcycle_left.png",
    "hubble_deep_field.jpg",
    "retina.jpg",
    "camera.png",
    "coins.png",
    "brick.png",
    "grass.png",
)


def crops(photos: Sequence[str], each: int) -> np.ndarray:
    """Seeded squares of half a photo's height or more, normalised as the weights were trained."""
    generator, images = np.random.default_rng(0), []
    for name in photos:
        photo = Image.open(Path(skimage.data.__file__).with_name(name)).convert("RGB")
        for _ in range(each):
            side = int(min(photo.size) * generator.uniform(0.5, 1))
            left, top = (int(generator.integers(size - side + 1)) for size in photo.size)
            box = (left, top, left + side, top + side)
            images.append(np.asarray(photo.resize((224, 224), Image.Resampling.BICUBIC, box)))
    normal = (np.array(images) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return normal.transpose(0, 3, 1, 2).astype(np.float32)


def runner(mod: stepwell.IRModule, target: str) -> Callable[[np.ndarray], np.ndarray]:
    kind, target = ("debug", "llvm") if target == "reference" else ("graph", target)
    run = relay.create_executor(kind, mod, target=target).evaluate()
    return lambda images: np.concatenate([run(image[None]).numpy() for image in images])


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="vta", help='or "reference" (default: %(default)s)')
    parser.add_argument("--mode", choices=("mse", "max"), default="mse", help="of calibration")
    parser.add_argument("--crops", type=int, default=4, help="of each photo (default: %(default)s)")
    options = parser.parse_args(arguments)
    if (weights := download(*WEIGHTS)) is None:
        sys.exit("This benchmark needs the pretrained weights.")
    mod, _ = relay.frontend.from_onnx(resnet18(safetensors.numpy.load_file(weights)))
    samples, images = crops(CALIBRATION_PHOTOS, options.crops), crops(TEST_PHOTOS, options.crops)

    start = time.perf_counter()
    with relay.quantize.qconfig(calibrate_mode=options.mode):
        quantized = relay.quantize.quantize(mod, dataset=[{"data": samples}])
    print(f"Quantised with {len(samples)} samples in {time.perf_counter() - start:.1f} s.")

    expected, found = runner(mod, "llvm")(images), runner(quantized, options.target)(images)
    correlations = [np.corrcoef(a, b)[0, 1] for a, b in zip(expected, found, strict=True)]
    agreeing = (expected.argmax(1) == found.argmax(1)).sum()
    print(
        f"On {len(images)} crops of other photos, the correlation of logits with float is "
        f"{np.mean(correlations):.4f} on average and {min(correlations):.4f} at worst.\n"
        f"The top class is the same for {agreeing}."
    )


if __name__ == "__main__":
    main()
