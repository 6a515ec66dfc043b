"""Reading and refusing VTA configurations."""

import json

import pytest

from stepwell.support.errors import TargetError
from stepwell.targets.vta.config import Memory, VtaConfig, load_config


def test_the_default_has_upstreams_sizes():
    config = VtaConfig()
    assert config.name == "1x16_i8w8a32_15_15_18_17"
    assert [config.element_bytes(memory) for memory in Memory] == [4, 256, 16, 64, 16, 16]
    assert [config.depth(memory) for memory in Memory] == [8192, 1024, 2048, 2048, 2048, 2048]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_file_from_any_editor(tmp_path, encoding):
    config = VtaConfig(target="ultra96", log_block=5)
    path = tmp_path / "vta_config.json"
    path.write_bytes(json.dumps(config.to_json(), indent=2).replace("\n", "\r\n").encode(encoding))
    assert load_config(path) == config


def test_derived_keys_are_accepted_when_they_agree():
    settings = {"LOG_BLOCK_IN": 5, "LOG_BLOCK_OUT": 5, "LOG_OUT_WIDTH": 3, "LOG_OUT_BUFF_SIZE": 15}
    assert VtaConfig.from_json(settings) == VtaConfig(log_block=5)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", ":1:1: not JSON"),
        (b'{\n"LOG_BLOCK": 4,\n}', "not JSON"),
        (b"\x80\x81\x82\x83", "not JSON text"),
        (b"[" * 100000, "not JSON"),
        (b"[4]", "expected a JSON object"),
        (b'{"LOG_BLOCK": 4, "LOG_BLOCK": 5}', "'LOG_BLOCK' is given twice"),
        ({"LOG_BLOK": 4}, "did you mean 'LOG_BLOCK'"),
        ({"log_block": 4}, "did you mean 'LOG_BLOCK'"),
        ({"TARGET": "zynq"}, 'TARGET is "zynq"; expected one of: sim'),
        ({"TARGET": ["sim"]}, "TARGET is .*expected one of"),
        ({"HW_VER": "a b"}, "HW_VER .* without spaces"),
        ({"LOG_BLOCK": "4"}, 'LOG_BLOCK is "4"; expected a whole number'),
        ({"LOG_BLOCK": 4.0}, "LOG_BLOCK is 4.0"),
        ({"LOG_BATCH": True}, "LOG_BATCH is true"),
        ({"LOG_BATCH": -1}, "LOG_BATCH is -1"),
        ({"LOG_INP_BUFF_SIZE": 10**20}, "from 0 to 30"),
        ({"ALU_MUL_EN": 1}, "expected true or false"),
        ({"LOG_ACC_WIDTH": 2}, "LOG_ACC_WIDTH is 2; .* at least 3"),
        ({"LOG_ACC_WIDTH": 4, "ACC_8BIT_EN": True}, "ACC_8BIT_EN is true; that needs"),
        ({"LOG_BLOCK": 1, "LOG_INP_WIDTH": 1}, "INP element would have 4 bits"),
        ({"LOG_WGT_BUFF_SIZE": 8}, "LOG_WGT_BUFF_SIZE is 8; .* expected 9 to 24"),
        ({"LOG_INP_BUFF_SIZE": 21}, "LOG_INP_BUFF_SIZE is 21; .* expected 5 to 20"),
        ({"LOG_BLOCK": 3}, "a micro-op needs 36 bits, and has 32; lower"),
        ({"LOG_UOP_BUFF_SIZE": 16}, "a GEMM instruction needs 142 bits"),
        ({"LOG_ACC_BUFF_SIZE": 18, "LOG_WGT_BUFF_SIZE": 12}, "an ALU instruction needs 132 bits"),
        (
            {"LOG_BLOCK_IN": 4, "LOG_BLOCK_OUT": 5},
            "LOG_BLOCK_OUT is 5; the other settings make it 4",
        ),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_file(tmp_path, content, message):
    path = tmp_path / "vta_config.json"
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    with pytest.raises(TargetError, match=message) as caught:
        load_config(path)
    assert str(caught.value).startswith(str(path))


def test_a_missing_file(tmp_path):
    with pytest.raises(TargetError, match="cannot read"):
        load_config(tmp_path / "absent.json")
