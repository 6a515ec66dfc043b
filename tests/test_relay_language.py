"""Branches, loops, recursion, closures and symbolic sizes, written in Python and compiled."""

import sys

import numpy as np
import pytest
from onnx import helper

from stepwell import InputError, IRError, IRModule, StepwellError, extend, relay, te
from stepwell.relay import nn
from stepwell.relay.loops import while_loop
from tests.harness import assert_match, make_model, normal, run_onnxruntime

INT, VECTOR, DATA = relay.TensorType((), "int32"), relay.TensorType((4,)), normal(4)
X, Y, N = relay.var("x", VECTOR), relay.var("y", VECTOR), relay.var("n", INT)


def plain(result):
    return list(map(plain, result)) if isinstance(result, list) else result.numpy()


def runner(mod, kind="debug"):
    mod = mod if isinstance(mod, IRModule) else IRModule.from_expr(mod)
    function = relay.create_executor(kind, mod).evaluate()
    return lambda *args: plain(function(*args))


def runners(mod):
    """Compiled, and in the reference after a round trip through text and back into Python."""
    mod = mod if isinstance(mod, IRModule) else IRModule.from_expr(mod)
    reread = IRModule.from_text(mod.astext())["main"]
    return runner(mod, "vm"), runner(reread)


def depths(mod, op):
    """How many regions are around each op of this name."""
    lines = [line for line in mod.astext().splitlines() if f"= {op} " in line]
    return [(len(line) - len(line.lstrip())) // 2 - 2 for line in lines]


def test_branches_among_dataflow():
    shared, matrix = relay.exp(X), normal(4, 4)
    product = nn.relu(nn.dense(shared, relay.const(matrix)))
    inner = relay.If(N > 5, relay.tanh(shared), X)
    pair = relay.If(N > 0, relay.Tuple([inner, N * 2]), relay.Tuple([product, -N]))
    function = relay.Function([X, N], relay.Tuple([pair[0] + 1, pair[1]]))
    assert [depths(function, f"relay.{op}") for op in ("exp", "matmul", "tanh")] == [[0], [1], [2]]
    run = runner(function, "graph")
    expected = {9: np.tanh(np.exp(DATA)), 1: DATA, -3: np.maximum(matrix @ np.exp(DATA), 0)}
    for n, first in expected.items():
        assert_match(run(DATA, n), [first + 1, np.int32(2 * n if n > 0 else -n)])


def test_recursion_as_it_is_written_for_tvm():
    mod, sum_up, builder = IRModule(), relay.GlobalVar("sum_up"), relay.ScopeBuilder()
    with builder.if_scope(relay.equal(N, relay.const(0, "int32"))):
        builder.ret(N)
    with builder.else_scope():
        one_less = builder.let("one_less", relay.subtract(N, relay.const(1, "int32")))
        rest = builder.let(relay.var("rest"), relay.Call(sum_up, [one_less]))
        builder.ret(relay.add(rest, N))
    mod[sum_up] = relay.Function([N], builder.get(), ret_type=INT)
    mod["main"] = relay.Function([N], sum_up(N))
    assert [run(100) for run in runners(mod)] == [5050, 5050]
    assert relay.create_executor(mod=mod).evaluate(sum_up)(4).numpy() == 10
    assert IRModule.from_text(mod.astext())["sum_up"].checked_type == relay.FuncType([INT], INT)


def test_mutual_recursion_and_tuples_take_their_types_from_the_base_case():
    even, odd, fibonacci = map(relay.GlobalVar, ("even", "odd", "fibonacci"))
    before = fibonacci(N - 1)
    first = relay.Tuple([relay.const(0), relay.Tuple([relay.const(1)])])
    following = relay.Tuple([before[1][0], relay.Tuple([before[0] + before[1][0]])])
    functions = {
        "main": relay.Function([N], relay.Tuple([even(N), fibonacci(N)[0]])),
        even: relay.Function([N], relay.If(N > 0, odd(N - 1), relay.const(True))),
        odd: relay.Function([N], relay.If(N > 0, even(N - 1), relay.const(False))),
        fibonacci: relay.Function([N], relay.If(N > 0, following, first)),
    }
    for run in runners(IRModule(functions)):
        assert [run(n) for n in (0, 7, 10)] == [[True, 0], [False, 13], [True, 55]]


def test_a_call_that_two_branches_share_runs_only_if_one_is_taken():
    f, zero = relay.GlobalVar("f"), relay.const(0)
    rest = f(N - 1)
    body = relay.If(N > 0, rest + 1, zero) + relay.If(N > 1, rest, zero)
    mod = IRModule({f: relay.Function([N], body, INT), "main": relay.Function([N], f(N))})
    assert runner(mod)(4) == 15


def test_a_loop_with_a_branch_and_work_that_does_not_vary():
    matrix = relay.tanh(relay.const(normal(4, 4)) * relay.sum(X))
    loop = while_loop(
        lambda i, y: i < N,
        [relay.var("i", INT), Y],
        lambda i, y: [
            i + 1,
            relay.If(i < 2, y + X, relay.sigmoid(nn.dense(y, matrix)) + i.astype("float32"))
            + relay.sum(matrix),
        ],
    )
    once = loop(relay.const(0), X)
    function = relay.Function([X, N], loop(once[0] - 3, once[1])[1])
    assert depths(function, "relay.tanh") == [0] and depths(function, "relay.sigmoid") == [2, 2]
    weights = np.tanh(normal(4, 4) * DATA.sum())
    for run in runners(function):
        for n in (0, 4):
            y = DATA
            for i in [*range(n), *range(n - 3, n)]:
                y = (y + DATA if i < 2 else 1 / (1 + np.exp(-weights @ y)) + i) + weights.sum()
            assert_match([run(DATA, n)], [y])


def test_nested_loops():
    def counting(limit, body):
        state = [relay.var("i", INT), relay.var("total", INT)]
        loop = while_loop(lambda i, _: i < limit, state, lambda i, t: [i + 1, t + body(i)])
        return loop(relay.const(0), relay.const(0))[1]

    total = counting(N, lambda i: counting(i, lambda j: j * (i * i)))
    assert runner(total)(6) == sum(j * i * i for i in range(6) for j in range(i))


def test_a_loop_that_grows_a_tensor():
    rows = relay.var("rows", shape=(relay.Any(), 4))
    grow = while_loop(
        lambda i, _: i < N,
        [relay.var("i", INT), rows],
        lambda i, rows: [i + 1, relay.concatenate([rows, relay.sum(rows, 0, True)], 0)],
    )
    grown = grow(relay.const(0), relay.expand_dims(X, 0))[1]
    longer = grow(N - 1, grown)[1]
    function = relay.Function([X, N], relay.Tuple([relay.ones_like(grown), longer]))
    for run in runners(function):
        expected = np.outer([1, 1, 2, 4, 8], DATA).astype(np.float32)
        assert_match(run(DATA, 3), [np.ones((4, 4), np.float32), expected])


def test_functions_as_arguments_and_results():
    unary, mod = relay.FuncType([VECTOR], VECTOR), IRModule()
    f, g, repeat = relay.var("f", unary), relay.var("g", unary), relay.GlobalVar("repeat")
    mod[repeat] = relay.Function([f, N, Y], relay.If(N > 0, repeat(f, N - 1, f(Y)), Y))
    mod["squash"] = relay.Function([Y], relay.tanh(Y))
    compose = relay.Function([f, g], relay.Function([Y], f(g(Y))))
    step = compose(mod.get_global_var("squash"), relay.Function([Y], Y * X))
    mod["main"] = relay.Function([X, N], repeat(step, N, X + 1))
    assert "relay.closure" in mod.astext() and "relay.apply" in mod.astext()
    for run in runners(mod):
        assert_match([run(DATA, 2)], [np.tanh(np.tanh((DATA + 1) * DATA) * DATA)])


@pytest.mark.parametrize("annotation", [None, relay.FuncType([INT], VECTOR)])
def test_a_local_function_that_calls_itself(annotation):
    power = relay.var("power", annotation)
    function = relay.Function([N], relay.If(N > 1, power(N - 1) * X, X))
    main = relay.Let(power, function, power(relay.const(3)))
    assert relay.analysis.free_vars(main) == [X]
    assert_match([runner(main)(DATA)], [DATA**3])


def test_let_shadows_and_takes_tuples():
    pair = relay.var("pair", relay.TupleType([VECTOR, relay.TupleType([INT])]))
    doubled = X * 2
    body = relay.Let(
        pair, relay.Tuple([doubled, relay.Tuple([N])]), pair[0] + pair[1][0].astype("float32") + Y
    )
    shadowed = relay.Let(Y, doubled, relay.Let(X, X + 1, relay.Let(X, X * X, body)))
    assert relay.analysis.free_vars(shadowed) == [X, N]
    assert_match([runner(shadowed)(DATA, 3)], [(DATA + 1) ** 2 * 2 + 3 + DATA * 2])
    assert runner(relay.Function([pair], pair[1]))((DATA, (5,))) == [5]


def test_symbolic_sizes():
    images = relay.var("images", shape=("batch", 2, 3, 3))
    rows = relay.var("rows", shape=(relay.Any(), 2))
    part = relay.var("part", shape=(te.size_var("m"), 2))
    centre = relay.Function([part], part - relay.mean(part, 0))
    filters = normal(2, 2, 3, 3)
    features = nn.batch_flatten(nn.conv2d(images, relay.const(filters)))
    joined = centre(relay.concatenate([features, rows], 0))
    chosen = relay.If(relay.take(relay.shape_of(rows), relay.const(0)) > 2, rows, features)
    function = relay.Function([images, rows], relay.Tuple([relay.reshape(joined, (-1,)), chosen]))
    run = runner(function, "vm")
    for batch, count in ((1, 3), (4, 2)):
        a, b = normal(batch, 2, 3, 3), normal(count, 2)
        both = np.concatenate([np.einsum("nchw,ochw->no", a, filters), b])
        assert_match(run(a, b), [(both - both.mean(0)).ravel(), b if count > 2 else both[:batch]])


@pytest.mark.parametrize("kind", ["debug", "vm"])
def test_sizes_of_one_name_must_agree(kind):
    run = runner(relay.var("a", shape=("n", 2)) + relay.var("b", shape=("n", 1)), kind)
    with pytest.raises(InputError, match=r"'b' must have shape \[n, 1\], with n = 3 from 'a'"):
        run(normal(3, 2), normal(4, 1))


def test_mutators_and_rewrites_reach_into_regions_and_functions():
    class Tenfold(relay.ExprMutator):
        def visit_constant(self, const):
            is_float = const.checked_type.dtype == "float32"
            return relay.const(const.data.numpy() * 10) if is_float else const

    @extend.rewrite("relay.tanh")
    def to_sigmoid(call):
        return relay.sigmoid(call.args[0])

    f = relay.GlobalVar("f")
    loop = while_loop(lambda i, y: i < 1, [N, Y], lambda i, y: [i + 1, relay.tanh(y)])
    body = relay.If(N > 0, f(N - 1, loop(relay.const(0), X)[1] + 0.5), X)
    mod = IRModule({f: relay.Function([N, X], body), "main": relay.Function([N, X], f(N, X))})
    assert_match([runner(Tenfold().visit(f(N, X)))(1, DATA)], [np.tanh(DATA) + 5])
    assert_match([runner(to_sigmoid(mod))(1, DATA)], [1 / (1 + np.exp(-DATA)) + 0.5])


def test_an_imported_recurrent_layer_reads_back_and_keeps_its_work_out_of_the_loop():
    constants = {"w": normal(1, 6, 4), "r": normal(1, 6, 2)}
    node = helper.make_node("GRU", ["x", "w", "r"], ["y"], hidden_size=2)
    model, data = make_model([node], {"x": (3, 1, 4)}, constants), normal(3, 1, 4)
    mod = relay.frontend.from_onnx(model)[0]
    copy = relay.ExprMutator().visit(mod["main"])
    assert depths(IRModule.from_expr(copy), "relay.matmul") == depths(mod, "relay.matmul")
    assert_match([runner(copy)(data)], run_onnxruntime(model, {"x": data}))


def test_a_function_that_binds_a_size_can_be_shown_but_not_taken_apart():
    text = """
    func.func @main(%n: !relay.tensor<i64>) -> !relay.tensor<(K)xi64> {
      relay.bind_size "K" %n
      %y = relay.iota : !relay.tensor<(K)xi64>
      func.return %y : !relay.tensor<(K)xi64>
    }"""
    main = IRModule.from_text(text)["main"]
    assert "bind_size" in str(main) and len(main.params) == len(main.ret_type.shape) == 1
    with pytest.raises(IRError, match=r"relay\.bind_size: .* give the IRModule itself"):
        relay.ExprMutator().visit(main)


def chains(length):
    """Each adds `length` to N: as ops, as bindings, and after a call that is defined later."""
    f, ops, variables = relay.GlobalVar("f"), N, [relay.var("v", INT) for _ in range(length)]
    waiting, bindings = f(N), variables[-1]
    for earlier, variable in reversed(list(zip([N, *variables], variables, strict=False))):
        ops, waiting, bindings = ops + 1, waiting + 1, relay.Let(variable, earlier + 1, bindings)
    IRModule({f: relay.Function([N], N)})
    return relay.If(N > 0, relay.Tuple([ops, bindings, waiting]), relay.Tuple([N] * 3))


@pytest.mark.parametrize("length", [250, pytest.param(20_000, marks=pytest.mark.sweep)])
def test_long_chains_need_no_recursion(length):
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(200)
    try:
        assert runner(IRModule.from_expr(chains(length))["main"])(5) == [length + 5] * 3
    finally:
        sys.setrecursionlimit(limit)


def defined(build, ret_type=None):
    f = relay.GlobalVar("f")
    return IRModule({f: relay.Function([X], build(f), ret_type)})


def nest(depth):
    return X if depth == 0 else relay.If(depth < N, nest(depth - 1), X)


F, ROWS = relay.var("f", relay.FuncType([VECTOR], VECTOR)), relay.var("rows", shape=("k",))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: relay.If(X > 0, X, Y), r"condition must be !relay.tensor<i1>"),
        (lambda: relay.If(N > 0, X, N), "one branch gives"),
        (lambda: relay.If(N > 0, X, relay.split(X, 2)[0]), "one branch gives"),
        (lambda: relay.If(N > 0, F, F), "not a function"),
        (lambda: X(Y), "is not a function"),
        (lambda: F(N), "argument 0 is"),
        (lambda: F(X, Y), "takes 1 arguments, not 2"),
        (lambda: relay.Let(X, N, X), "'x' is .*, but is given"),
        (lambda: IRModule.from_expr(F(X)), "cannot take or return a function"),
        (lambda: IRModule.from_expr(relay.GlobalVar("f")(X) + 1), "'f' is not defined yet"),
        (lambda: IRModule.from_expr(relay.var("g")(X)), "'g' has no FuncType"),
        (lambda: defined(lambda f: relay.If(X > 0, f(X), X)), "condition must be"),
        (lambda: defined(lambda f: f(X) + N, VECTOR), "one element type"),
        (lambda: defined(lambda f: f(X) + 1), "give its Function a ret_type"),
        (lambda: defined(lambda f: f(X) > 0, VECTOR), "the body gives"),
        (lambda: defined(lambda f: f(X), ROWS.checked_type), "grow a tensor in a while_loop"),
        (lambda: while_loop(lambda i: i < 3, [N], lambda i: [i, i]), "the body gives 2"),
        (lambda: while_loop(lambda i: i < 3, [N], lambda i: [X]), "'n' is .*, but is given"),
        (lambda: while_loop(lambda r: relay.mean(ROWS) > 0, [ROWS], lambda r: X), "'rows' is"),
        (lambda: while_loop(lambda r: N > 0, [ROWS], lambda r: X * relay.mean(ROWS)), "k changes"),
        (lambda: IRModule.from_expr(nest(65)), "nested more than 64 deep"),
        (lambda: relay.ScopeBuilder().get(), "call ret"),
        (lambda: relay.ScopeBuilder().else_scope().__enter__(), "must follow an if_scope"),
        (lambda: relay.split(ROWS, 2), "must have a fixed size"),
        (lambda: relay.var("v", shape=("a b",)), "names or relay.Any"),
    ],
)
def test_errors_name_the_users_line(mistake, message):
    with pytest.raises(StepwellError, match=message) as caught:
        mistake()
    assert str(caught.value).startswith(f"{__file__}:")


def test_a_mistake_that_is_found_late_names_the_line_that_made_it():
    def build(f):
        return f(X) + N

    with pytest.raises(IRError, match=f":{build.__code__.co_firstlineno + 1}: relay.add"):
        defined(build, VECTOR)
