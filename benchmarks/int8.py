"""The benchmark's quantised models, as ONNX Runtime's quantiser writes them.

Weights have 7 bits (`reduce_range`), since with 8 ONNX Runtime's sums saturate on AVX2.
"""

import logging
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx

from benchmarks import models, transformers

Feeds = dict[str, np.ndarray]
_CALIBRATION_SAMPLES = 2


def _rewritten(model: onnx.ModelProto, tool: Callable[[Path, Path], object]) -> onnx.ModelProto:
    """The result of a tool that reads one file and writes another."""
    with tempfile.TemporaryDirectory(prefix="stepwell-") as folder:
        source, result = Path(folder, "source.onnx"), Path(folder, "result.onnx")
        onnx.save(model, source)
        logging.disable(logging.WARNING)  # its advice on preprocessing
        try:
            tool(source, result)
        finally:
            logging.disable(logging.NOTSET)
        return onnx.load(result)


def _without_batch_norms(source: Path, result: Path) -> None:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(result)
    onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])


def quantize_static(
    model: onnx.ModelProto, samples: list[Feeds], form: str = "QDQ", **settings: object
) -> onnx.ModelProto:
    """By default with uint8 activations and int8 weights, which ONNX Runtime runs fastest."""
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        remaining = iter(samples)

        def get_next(self) -> Feeds | None:
            return next(self.remaining, None)

    settings = {
        "quant_format": quantization.QuantFormat[form],
        "activation_type": quantization.QuantType.QUInt8,
        "per_channel": True,
        "reduce_range": True,
        **settings,
    }
    return _rewritten(
        _rewritten(model, _without_batch_norms),
        lambda source, result: quantization.quantize_static(source, result, Reader(), **settings),
    )


def resnet50_int8(form: str = "QDQ") -> tuple[onnx.ModelProto, Feeds]:
    """With "QOperator", the same model as QLinearConv and its kin."""
    images = np.random.default_rng(0).normal(size=(1 + _CALIBRATION_SAMPLES, 1, 3, 224, 224))
    feeds, *samples = ({"data": image.astype(np.float32)} for image in images)
    return quantize_static(models.resnet50(), samples, form), feeds


def minilm_int8() -> tuple[onnx.ModelProto, Feeds]:
    """As published: 7-bit weights, and activations quantised in the run."""
    return transformers.minilm("onnx/model_quantized.onnx")
