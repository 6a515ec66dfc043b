"""Fourier transforms, against NumPy and ONNX Runtime."""

import numpy as np
import pytest

from stepwell import ModelError, reference
from tests.harness import assert_match, check_import, imported, normal, run_compiled
from tests.layer_cases import case, check_compiled, check_sweep, combinations, together


def check_dft(size, length, parts, run, inverse=0, onesided=0):
    x = normal(2, size, 3, parts)
    flags = {"inverse": inverse, "onesided": onesided}
    dft = case("DFT", x, np.int64(length), np.int64(1), fixed=[1, 2], **flags)
    module, weights = imported(together([dft])[0])
    signal = x[..., 0].astype(np.float64) + (1j * x[..., 1] if parts == 2 else 0)
    y = getattr(np.fft, "i" * inverse + "r" * onesided + "fft")(signal, length, axis=1)
    expected = np.stack([y] if inverse and onesided else [y.real, y.imag], -1).astype(np.float32)
    assert_match(run(module, [x], weights), [expected], 1e-6, f"{size} to {length}, {flags}")


@pytest.mark.parametrize("length", [1, 2, 9, 64, 67, 134, 400, 8192])
def test_every_kind_of_transform(length):
    size, run = 70, reference.run_module
    check_dft(size, length, 1, run)
    check_dft(size, length, 1, run, onesided=1)
    check_dft(size, length, 2, run, inverse=1)
    check_dft(size, length, 2, run, inverse=1, onesided=1)


@pytest.mark.sweep
@pytest.mark.parametrize("length", [67, 400, 48000])
def test_long_transforms_compile(length):
    check_dft(length, length, 2, run_compiled)


def mel(count, length, rate, low, high):
    settings = *np.int64([count, length, rate]), *np.float32([low, high])
    return case("MelWeightMatrix", *settings, fixed=range(5))


def test_a_spectrogram():
    stft = case("STFT", normal(2, 50, 1), np.int64(7), normal(16), fixed=[1])
    check_compiled([stft], 17, tolerance=1e-4)
    check_import(*together([mel(20, 64, 16000, 100, 7600), mel(5, 512, 8000, 0, 4000)], 17))


@pytest.mark.sweep
def test_signal_sweep():
    cases = [
        case(
            "STFT",
            normal(2, 90, parts),
            np.int64(step),
            window,
            np.int64(12),
            fixed=[1, 3],
            onesided=onesided,
        )
        for parts, onesided in ((1, 0), (1, 1), (2, 0))
        for step in (1, 5, 20)
        for window in [None, normal(12)][: 3 - parts]
    ]
    cases += [
        case("DFT", normal(2, 6, 5, 2), **c) for c in combinations(axis=[1, 2], inverse=[0, 1])
    ]
    cases += [
        case(f"{name}Window", np.int64(11), fixed=[0], periodic=periodic)
        for name in ("Hann", "Hamming", "Blackman")
        for periodic in (0, 1)
    ]
    check_sweep(cases, 17, tolerance=1e-4)


@pytest.mark.parametrize(
    ("refused", "message"),
    [
        (case("DFT", normal(2, 4, 3)), "1 or 2 parts"),
        (case("DFT", normal(2, 4, 2), axis=2), "cannot be transformed"),
        (case("DFT", normal(2, 4, 2), onesided=1), "takes a real signal"),
        (case("DFT", normal(2, 4, 2), np.int64(0), fixed=[1]), "must be positive"),
        (case("STFT", normal(2, 4, 1), np.int64(1), normal(5), fixed=[1]), "shorter than a frame"),
        (case("STFT", normal(2, 9, 1), np.int64(0), normal(5), fixed=[1]), "positive frame_step"),
        (mel(8, 16, 8000, 0, 9000), "beyond half the sample rate"),
    ],
)
def test_a_refusal_names_the_node_and_the_cause(refused, message):
    with pytest.raises(ModelError, match=f"node 'layer0' .*{message}"):
        imported(together([refused], 17)[0])
