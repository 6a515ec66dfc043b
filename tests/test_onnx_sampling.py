"""The operators that sample images, against ONNX Runtime."""

import numpy as np
import onnx.reference
import pytest

from stepwell import ModelError, reference
from stepwell._building import build
from stepwell.lowering.pipelines import Options
from stepwell.support.errors import RunError
from tests.harness import assert_match, floats, imported, ints, normal, run_compiled, run_executable
from tests.layer_cases import case, check_compiled, check_sweep, combinations, together

IMAGE, DEEP = normal(2, 3, 5, 7), normal(2, 18, 6, 5)
GRID = normal(2, 4, 3, 2) * 1.5
BOXES = np.float32(
    [[0.3, 1.2, 4.1, 3.9], [-9.1, -30.2, 12.3, 41.6], [2.2, 2.4, 2.3, 2.9], [7.5, -4.2, 9.1, 2.2]]
)
OWNERS = ints(1, 0, 1, 0)
OWNED_BOXES = np.column_stack([OWNERS, BOXES]).astype(np.float32)
EXTREMES = floats(np.nan, np.inf, -np.inf, 3e38, -3e38, 1e19, -3e9)


def deformable(groups=1, parts=1, outputs=(5, 4), **attributes):
    offsets, mask = normal(2, parts * 8, *outputs) * 2, normal(2, parts * 4, *outputs)
    operands = DEEP, normal(6, 18 // groups, 2, 2), offsets, normal(6), mask
    return case("DeformConv", *operands, group=groups, offset_group=parts, **attributes)


def columns(sizes, kernel, strides, dilations, pads):
    rank = len(sizes)
    spans = (np.array(kernel) - 1) * dilations + 1
    blocks = (np.add(pads[:rank], pads[rank:]) + sizes - spans) // strides + 1
    x = normal(2, 3 * int(np.prod(kernel)), int(blocks.prod()))
    geometry = {"strides": strides, "dilations": dilations, "pads": pads}
    return case("Col2Im", x, ints(*sizes), ints(*kernel), fixed=[1, 2], **geometry)


def test_sampling_operators():
    check_compiled(
        [
            case("GridSample", IMAGE, GRID),
            case("GridSample", DEEP, GRID, mode="cubic", padding_mode="reflection"),
            case("AffineGrid", normal(2, 2, 3), ints(2, 3, 4, 5), fixed=[1]),
            case("RoiAlign", DEEP, BOXES, OWNERS, output_height=2, output_width=3),
            case("MaxRoiPool", DEEP, OWNED_BOXES, pooled_shape=[3, 2], spatial_scale=0.8),
            columns([5, 6], [2, 3], [1, 2], [2, 1], [1, 0, 0, 2]),
        ]
    )


@pytest.mark.sweep
def test_grid_sample_sweep():
    settings = {"padding_mode": ["zeros", "border", "reflection"], "align_corners": [0, 1]}
    for opset, modes in ((16, ["bilinear", "bicubic"]), (20, ["linear", "cubic"])):
        choices = list(combinations(mode=["nearest", *modes], **settings))
        cases = [case("GridSample", x, GRID, **c) for x in (IMAGE, DEEP) for c in choices]
        check_sweep(cases, opset, compile_every=7)
    volume, grid = normal(2, 2, 3, 4, 5), normal(2, 2, 3, 2, 3)
    choices = combinations(mode=["nearest", "linear"], **settings)
    check_sweep(case("GridSample", volume, grid, **c) for c in choices)


@pytest.mark.sweep
def test_affine_grid_sweep():
    check_sweep(
        case("AffineGrid", normal(2, n, n + 1), ints(2, 3, *sizes[:n]), fixed=[1], **choice)
        for n in (2, 3)
        for sizes in ([4, 5, 2], [2, 7, 3])
        for choice in combinations(align_corners=[0, 1])
    )


@pytest.mark.sweep
def test_region_sweep():
    settings = {"mode": ["avg", "max"], "sampling_ratio": [0, 1, 3], "spatial_scale": [1.0, 0.4]}
    settings |= {"output_height": [1, 3], "output_width": [2]}
    check_sweep((case("RoiAlign", IMAGE, BOXES, OWNERS, **c) for c in combinations(**settings)), 10)
    settings["coordinate_transformation_mode"] = ["half_pixel", "output_half_pixel"]
    cases = (case("RoiAlign", DEEP - 9, BOXES, OWNERS, **c) for c in combinations(**settings))
    check_sweep(cases, 16, compile_every=11)
    choices = combinations(pooled_shape=[[1, 1], [2, 3], [7, 4]], spatial_scale=[1.0, 0.4, 2.0])
    check_sweep((case("MaxRoiPool", DEEP, OWNED_BOXES, **c) for c in choices), 19)


@pytest.mark.sweep
def test_deformable_convolution_sweep():
    geometry = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 2, 1], "outputs": (4, 4)}
    cases = [
        deformable(groups, parts, **attributes)
        for groups in (1, 2, 3)
        for parts in (1, 3)
        for attributes in ({}, geometry)
    ]
    check_sweep(cases, compile_every=5)


@pytest.mark.sweep
def test_col2im_sweep():
    choices = combinations(
        sizes=[[5, 6]],
        kernel=[[1, 3], [2, 2]],
        strides=[[1, 1], [2, 3]],
        dilations=[[1, 1], [3, 2]],
        pads=[[0, 0, 0, 0], [2, 0, 1, 1]],
    )
    check_sweep((columns(**choice) for choice in choices), 18)
    # ONNX Runtime misplaces the blocks of a volume with uneven pads.
    volume = columns([3, 4, 5], [2, 1, 3], [1, 2, 1], [1, 1, 2], [0, 1, 0, 1, 0, 0])
    model, inputs = together([volume])
    assert_match(run([volume]), onnx.reference.ReferenceEvaluator(model).run(None, inputs))


@pytest.mark.sweep
def test_resize_sweep():
    transforms = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "asymmetric"]
    choices = combinations(
        coordinate_transformation_mode=[*transforms, "align_corners"],
        mode=["nearest", "linear", "cubic"],
    )
    targets = [(floats(1, 1, 1.73, 0.61),), (None, ints(2, 3, 8, 3))]
    check_sweep(
        (case("Resize", IMAGE, None, *t, fixed=[1, 2, 3], **c) for c in choices for t in targets),
        19,
    )


def test_integers_are_interpolated_and_rounded():
    x = (np.abs(IMAGE) * 80).astype(np.uint8)
    model, inputs = together(
        [case("Resize", x, None, floats(1, 1, 1.7, 0.6), fixed=[2], mode="cubic")], 19
    )
    module, weights = imported(model)
    expected = onnx.reference.ReferenceEvaluator(model).run(None, inputs)
    assert_match(reference.run_module(module, [x], weights), expected)


def run(cases):
    model, inputs = together(cases)
    module, weights = imported(model)
    return run_compiled(module, list(inputs.values()), weights)


@pytest.mark.parametrize(
    "padding",
    ["zeros", *(pytest.param(p, marks=pytest.mark.sweep) for p in ("border", "reflection"))],
)
def test_extreme_coordinates_read_only_the_image(padding):
    grid = np.stack(np.meshgrid(EXTREMES, EXTREMES), -1)[None]
    (y,) = run([case("GridSample", np.ones((1, 2, 3, 4), np.float32), grid, padding_mode=padding)])
    assert np.isnan(y[..., 0, 0]).all()
    if padding == "reflection":
        assert ((y == 1) | np.isnan(y) | (np.abs(grid) > 2**24).any(-1)).all()
    else:
        assert (y[..., 1:, 1:] == (padding == "border")).all()


def test_extreme_regions_are_quick_and_their_images_are_checked():
    ones = np.ones((2, 1, 3, 4), np.float32)
    boxes = np.float32([[a, 0, b, 2] for a in EXTREMES for b in EXTREMES])
    model, _ = together([case("RoiAlign", ones, boxes, np.zeros(len(boxes), np.int64))])
    module, weights = imported(model)
    executable = build(module, weights, Options("llvm", 3)).load()
    (y,) = run_executable(executable, [ones, boxes, np.ones(len(boxes), np.int64)])
    assert (np.isnan(y) | (np.abs(y) < 1e-6)).all()
    with pytest.raises(RunError, match=r"layer0.*outside the batch"):
        run_executable(executable, [ones, boxes, np.full(len(boxes), 2**40)])


@pytest.mark.parametrize(
    ("refused", "message"),
    [
        (case("GridSample", IMAGE, GRID[:1]), "grid .* does not fit"),
        (case("GridSample", IMAGE, GRID, mode="bilinear"), "mode 'bilinear'"),
        (case("GridSample", IMAGE.astype(np.int32), GRID), "only nearest"),
        (case("AffineGrid", normal(2, 2, 3), ints(1, 1, 2, 2), fixed=[1]), r"must be \[1, 2, 3\]"),
        (case("RoiAlign", IMAGE, OWNED_BOXES, OWNERS), r"regions \[R, 4\]"),
        (case("RoiAlign", IMAGE, BOXES, OWNERS[:3]), "for each of the regions"),
        (case("RoiAlign", IMAGE, BOXES, OWNERS, sampling_ratio=-1), "cannot be negative"),
        (case("MaxRoiPool", IMAGE, OWNED_BOXES, pooled_shape=[2]), "positive height and width"),
        (deformable(outputs=(4, 4)), r"offset must be \[2, 8, 5, 4\]"),
        (deformable(parts=4), "does not divide 18"),
        (case("Col2Im", normal(1, 4, 5), ints(3, 3), ints(2, 2), fixed=[1, 2]), "does not hold"),
        (
            case(
                "Resize",
                IMAGE[0, 0],
                floats(0, 0, 1, 0.5),
                floats(2, 2),
                fixed=[1, 2],
                coordinate_transformation_mode="tf_crop_and_resize",
            ),
            "ambiguous",
        ),
    ],
)
def test_a_refusal_names_the_node_and_the_cause(refused, message):
    with pytest.raises(ModelError, match=f"node 'layer0' .*{message}"):
        imported(together([refused])[0])
