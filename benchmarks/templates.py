"""Three templates as a user might write them, small enough to compile and time quickly.

Each keeps a tile of its output in a local buffer, and runs on one thread.
"""

from stepwell import autotvm, te, topi


def inner_at_most(limit: int):
    return lambda split: split.size[-1] <= limit


def finish_tile(cfg, stage, loops) -> None:
    """The last loop is a vector, and a knob unrolls the others."""
    *others, lanes = loops
    stage.vectorize(lanes)
    for loop in others if cfg["unroll_tile"].val else ():
        stage.unroll(loop)


def place_padding(cfg, s, padded, out, outer) -> None:
    if cfg["padding"].val == "inline":
        s[padded].compute_inline()
        return
    if cfg["padding"].val == "tile":
        s[padded].compute_at(s[out], outer)
    s[padded].vectorize(s[padded].split(padded.op.axis[-1], factor=8)[1])


@autotvm.template("benchmark/matmul")
def matmul(size: int):
    a, b = te.placeholder((size, size), name="A"), te.placeholder((size, size), name="B")
    k = te.reduce_axis((0, size), "k")
    c = te.compute(a.shape, lambda y, x: te.sum(a[y, k] * b[k, x], axis=k), "C")

    cfg = autotvm.get_config()
    rows = cfg.define_split("tile_y", size, num_outputs=3, filter=inner_at_most(8))
    columns = cfg.define_split("tile_x", size, num_outputs=3, filter=inner_at_most(48))
    cfg.define_split("tile_k", k, num_outputs=2, max_factor=4)
    cfg.define_reorder("order", [rows[0], columns[0], rows[1], columns[1]], policy="all")
    cfg.define_knob("unroll_tile", [False, True])
    cfg.define_knob("unroll_k", [False, True])

    s = te.create_schedule(c.op)
    tile = s.cache_write(c, "local")
    yo, ym, yi = cfg["tile_y"].apply(s, c, s[c].op.axis[0])
    xo, xm, xi = cfg["tile_x"].apply(s, c, s[c].op.axis[1])
    s[c].reorder(yo, xo, ym, xm, yi, xi)
    s[tile].compute_at(s[c], cfg["order"].apply(s, c, [yo, xo, ym, xm])[-1])
    ko, ki = cfg["tile_k"].apply(s, tile, k)
    s[tile].reorder(ko, ki, *s[tile].op.axis)
    if cfg["unroll_k"].val:
        s[tile].unroll(ki)
    finish_tile(cfg, s[c], [yi, xi])
    finish_tile(cfg, s[tile], s[tile].op.axis)
    return s, [a, b, c]


def tile_image(cfg, out, padded):
    """Tile an HWC output. Returns the schedule, and the tensor that accumulates one tile."""
    y, x, c = out.op.axis
    rows = cfg.define_split("tile_y", y, num_outputs=3, filter=inner_at_most(2))
    columns = cfg.define_split("tile_x", x, num_outputs=3, filter=inner_at_most(6))
    channels = cfg.define_split("tile_c", c, num_outputs=3, filter=inner_at_most(32))
    cfg.define_reorder("order", [rows[1], columns[1], channels[1]], policy="all")
    cfg.define_knob("padding", ["whole", "tile", "inline"])
    cfg.define_knob("unroll_tile", [False, True])
    cfg.define_knob("unroll_taps", [False, True])

    s = te.create_schedule(out.op)
    tile = s.cache_write(out, "local")
    names = ("tile_y", "tile_x", "tile_c")
    loops = [
        cfg[name].apply(s, out, axis) for name, axis in zip(names, s[out].op.axis, strict=True)
    ]
    outer, middle, inner = zip(*loops, strict=True)
    s[out].reorder(*outer, *middle, *inner)
    s[tile].compute_at(s[out], cfg["order"].apply(s, out, middle)[-1])
    place_padding(cfg, s, padded, out, outer[-1])
    finish_tile(cfg, s[out], inner)
    finish_tile(cfg, s[tile], s[tile].op.axis)
    return s, tile


@autotvm.template("benchmark/conv3x3")
def convolution(size: int, channels: int):
    data = te.placeholder((size, size, channels), name="data")
    weight = te.placeholder((3, 3, channels, channels), name="weight")
    padded = topi.nn.pad(data, [1, 1, 0], name="padded")
    dy, dx = te.reduce_axis((0, 3), "dy"), te.reduce_axis((0, 3), "dx")
    k = te.reduce_axis((0, channels), "k")
    out = te.compute(
        data.shape,
        lambda y, x, c: te.sum(padded[y + dy, x + dx, k] * weight[dy, dx, k, c], [dy, dx, k]),
        "out",
    )

    cfg = autotvm.get_config()
    s, tile = tile_image(cfg, out, padded)
    blocks, _ = cfg.define_split("tile_k", k, num_outputs=2)
    cfg.define_reorder("order_k", [blocks, dy, dx], policy="all")
    ko, ki = cfg["tile_k"].apply(s, tile, k)
    s[tile].reorder(ko, dy, dx, ki, *s[tile].op.axis)
    cfg["order_k"].apply(s, tile, [ko, dy, dx])
    if cfg["unroll_taps"].val:
        s[tile].unroll(dx)
    return s, [data, weight, out]


@autotvm.template("benchmark/depthwise3x3")
def depthwise(size: int, channels: int):
    data = te.placeholder((size, size, channels), name="data")
    weight = te.placeholder((3, 3, channels), name="weight")
    padded = topi.nn.pad(data, [1, 1, 0], name="padded")
    dy, dx = te.reduce_axis((0, 3), "dy"), te.reduce_axis((0, 3), "dx")
    out = te.compute(
        data.shape,
        lambda y, x, c: te.sum(padded[y + dy, x + dx, c] * weight[dy, dx, c], [dy, dx]),
        "out",
    )

    cfg = autotvm.get_config()
    s, tile = tile_image(cfg, out, padded)
    s[tile].reorder(dy, dx, *s[tile].op.axis)
    if cfg["unroll_taps"].val:
        s[tile].unroll(dx)
    return s, [data, weight, out]
