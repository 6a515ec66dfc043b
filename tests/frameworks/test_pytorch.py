"""`from_pytorch`, against PyTorch."""

import pytest
import torch
from torch import nn

import stepwell
from stepwell.relay.frontend import from_pytorch
from tests.frameworks.running import predict
from tests.harness import assert_match

pytestmark = pytest.mark.filterwarnings("ignore")
IMAGE = (2, 3, 12, 10)


class Network(nn.Module):
    """Two inputs of different types, two outputs, and layers that differ in training."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU())
        self.body = nn.Sequential(nn.Conv2d(8, 8, 3, padding=1, groups=4), nn.Dropout())
        self.embed, self.head = nn.Embedding(5, 8), nn.Linear(8, 4)
        nn.init.normal_(self.stem[1].running_mean)

    def forward(self, image, label):
        x = self.stem(image)
        features = (x + self.body(x)).mean((2, 3)) * self.embed(label)
        return self.head(features), features


@pytest.fixture
def network():
    torch.manual_seed(0)
    return Network()


def check(imported, network, names, batch=2):
    inputs = torch.randn(batch, *IMAGE[1:]), torch.randint(5, (batch,))
    actual = predict(*imported, {n: x.numpy() for n, x in zip(names, inputs, strict=True)})
    assert_match(actual, [y.detach().numpy() for y in network.eval()(*inputs)])


def examples():
    return torch.randn(IMAGE), torch.tensor([1, 4])


INFOS = [("pixels", IMAGE), ("kind", ((2,), "int64"))]


def test_a_module_is_imported_for_inference_and_left_as_it_was(network):
    network.head.eval()
    modes = [part.training for part in network.modules()]
    imported = from_pytorch(network, INFOS)
    assert [part.training for part in network.modules()] == modes
    check(imported, network, ["pixels", "kind"])


@pytest.mark.parametrize("kind", ["trace", "script"])
def test_a_script_module(network, kind):
    network.eval()
    script = torch.jit.trace(network, examples()) if kind == "trace" else torch.jit.script(network)
    check(from_pytorch(script_module=script, input_infos=INFOS), network, ["pixels", "kind"])


def test_an_exported_program_needs_no_input_infos(network):
    program = torch.export.export(network.eval(), examples())
    check(from_pytorch(program), network, ["image", "label"])


def test_input_infos_fix_the_open_sizes_of_an_exported_program(network):
    batch = {0: torch.export.Dim("batch")}
    program = torch.export.export(network.eval(), examples(), dynamic_shapes=(batch, batch))
    infos = [("a", (5, *IMAGE[1:])), ("b", ((5,), "int64"))]
    check(from_pytorch(program, infos), network, ["a", "b"], batch=5)
    check(from_pytorch(program, dynamic=True), network, ["image", "label"], batch=3)
    with pytest.raises(stepwell.InputError, match=r"input 'a' .* which \[5,4,12,10\] does not fit"):
        from_pytorch(program, [("a", (5, 4, 12, 10)), infos[1]])
    with pytest.raises(stepwell.InputError, match=r"input_infos lists 1 inputs, but .* takes 2"):
        from_pytorch(program, infos[:1])
    with pytest.raises(stepwell.InputError, match="input 'b' is int64, not float64"):
        from_pytorch(program, [infos[0], ("b", ((5,), "float64"))])


def test_pytorchs_own_attention_layer():
    torch.manual_seed(0)
    layer, x = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), torch.randn(2, 5, 16)
    actual = predict(*from_pytorch(layer, [("x", x.shape)]), {"x": x.numpy()})
    assert torch.backends.mha.get_fastpath_enabled()
    assert_match(actual, [layer.eval()(x).detach().numpy()])


@pytest.mark.parametrize(
    ("infos", "message"),
    [
        (None, "a module needs input_infos"),
        ([("a", ((2,), "float99"))], "type 'float99' is not supported"),
        ([("pixels", (2, 7, 12, 10)), INFOS[1]], "torch.onnx.export cannot convert .*channels"),
        ([("pixels", (10**6, 10**6)), INFOS[1]], "input 'pixels'.* the limit is 16 GiB"),
    ],
)
def test_mistaken_inputs(network, infos, message):
    with pytest.raises(stepwell.StepwellError, match=message):
        from_pytorch(network, infos)


def test_a_checkpoint_is_not_a_model(network):
    with pytest.raises(stepwell.ModelError, match=r"expected a torch.nn.Module .* not OrderedDict"):
        from_pytorch(network.state_dict(), INFOS)
