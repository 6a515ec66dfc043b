"""A model reads external data from its own folder, and from nowhere else."""

import numpy as np
import onnx
import pytest
from onnx import helper

import stepwell
from stepwell import reference, relay
from stepwell._loading import load_model
from stepwell.tools import opt
from tests.harness import floats, ints, make_model

X, OWN, FOREIGN = floats(10, 20), floats(1, 2), floats(7, 8)


def external(location, name="w", count=2):
    tensor = onnx.TensorProto(name=name, data_type=onnx.TensorProto.FLOAT, dims=[count])
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value=str(location))
    return tensor


def adding(*nodes, constants=None):
    return make_model([*nodes, helper.make_node("Add", ["x", "w"], ["y"])], {"x": X}, constants)


def in_initializer(location):
    model = adding()
    model.graph.initializer.append(external(location))
    return model


def in_constant(location):
    return adding(helper.make_node("Constant", [], ["w"], value=external(location)))


def in_attribute(location):
    fill = helper.make_node("ConstantOfShape", ["n"], ["w"], value=external(location, count=1))
    return adding(fill, constants={"n": ints(2)})


def with_function(nodes, defaults=()):
    model = adding(helper.make_node("Get", [], ["w"], domain="local"))
    model.functions.append(
        helper.make_function("local", "Get", [], ["w"], nodes, model.opset_import, [], defaults)
    )
    return model


def in_function(location):
    return with_function([helper.make_node("Constant", [], ["w"], value=external(location))])


def in_default_attribute(location):
    constant = helper.make_node("Constant", [], ["w"])
    constant.attribute.add(name="value", ref_attr_name="v", type=onnx.AttributeProto.TENSOR)
    return with_function([constant], [helper.make_attribute("v", external(location))])


def in_subgraph(location):
    result = helper.make_empty_tensor_value_info("s")
    branch = helper.make_graph([], "branch", [], [result], [external(location, "s")])
    choice = helper.make_node("If", ["c"], ["w"], then_branch=branch, else_branch=branch)
    return adding(choice, constants={"c": True})


def unused(location):
    model = adding(constants={"w": OWN})
    model.graph.initializer.append(external(location, "spare"))
    return model


PLACES = [in_initializer, in_constant, in_attribute, in_function, in_default_attribute, in_subgraph]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The model's. The current folder is the one above, and has another file of the same name."""
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "model").mkdir()
    OWN.tofile(folder / "w.bin")
    FOREIGN.tofile(tmp_path / "w.bin")
    return folder


def saved(model, path):
    path.write_bytes(model.SerializeToString())
    return path


def added_by(path):
    module, weights = load_model(path, {})
    return reference.run_module(module, [X], weights)[0] - X


@pytest.mark.parametrize("place", PLACES)
def test_data_comes_from_the_models_folder_and_not_the_current_one(place, folder):
    expected = OWN[[0, 0]] if place is in_attribute else OWN
    np.testing.assert_array_equal(added_by(saved(place("w.bin"), folder / "m.onnx")), expected)
    with pytest.raises(stepwell.ModelError, match="give the model's path"):
        relay.frontend.from_onnx(place("w.bin"))


@pytest.mark.parametrize("place", [*PLACES, unused])
def test_a_path_that_leaves_the_folder_is_refused(place, folder):
    (folder / "link.bin").symlink_to("../w.bin")
    (folder / "up").symlink_to("..")
    (sibling := folder.with_name("model-2")).mkdir()
    FOREIGN.tofile(sibling / "w.bin")
    (folder / "near.bin").symlink_to(sibling / "w.bin")
    for location, reason in [
        (folder.parent / "w.bin", "is outside"),
        ("../w.bin", "is outside"),
        ("sub/../../w.bin", "is outside"),
        ("..\\w.bin", "is not a path within"),
        ("w.bin\0", "is not a path within"),
        ("link.bin", "a symbolic link puts outside"),
        ("up/w.bin", "a symbolic link puts outside"),
        ("near.bin", "a symbolic link puts outside"),
    ]:
        with pytest.raises(stepwell.ModelError, match=f"which {reason} the model's folder"):
            load_model(saved(place(location), folder / "m.onnx"), {})


def test_links_that_stay_inside_are_followed(folder):
    (folder / "sub").mkdir()
    (folder / "sub/link.bin").symlink_to("../w.bin")
    saved(in_initializer("./sub/link.bin"), folder / "m.onnx")
    (alias := folder.with_name("alias")).symlink_to(folder)
    np.testing.assert_array_equal(added_by(alias / "m.onnx"), OWN)


def test_a_link_to_itself_is_a_missing_file(folder):
    (folder / "loop.bin").symlink_to("loop.bin")
    with pytest.raises(stepwell.ModelError, match="which is missing"):
        added_by(saved(in_initializer("loop.bin"), folder / "m.onnx"))


def test_a_snapshot_in_hugging_faces_cache(folder):
    blobs, snapshot = folder / "blobs", folder / "snapshots/0123/onnx"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    saved(in_initializer("model.onnx_data"), blobs / "aa")
    OWN.tofile(blobs / "bb")
    (model := snapshot / "model.onnx").symlink_to("../../../blobs/aa")
    (data := snapshot / "model.onnx_data").symlink_to("../../../blobs/bb")
    np.testing.assert_array_equal(added_by(model), OWN)
    assert opt.main([str(model), "-o", "m.mlir"]) == 0
    np.testing.assert_array_equal(added_by("m.mlir"), OWN)

    data.unlink()
    data.symlink_to("../../../w.bin")
    for file in (model, "m.mlir"):
        with pytest.raises(stepwell.ModelError, match="a symbolic link puts outside"):
            added_by(file)
