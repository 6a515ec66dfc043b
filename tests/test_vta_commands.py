"""`stepwell vta`."""

import re
from pathlib import Path

import numpy as np
import pytest

from stepwell.tools import cli

PAGE = Path(__file__).parent.parent / "docs/simulator.md"
EXAMPLE = re.search(r"```\n(load\.inp.*?)```", PAGE.read_text("utf-8"), re.DOTALL)[1]
SIM = "sim a.bin --dram in.bin --output out.bin"


def vta(command):
    return cli.main(["vta", *command.split()])


def files():
    return {path: path.read_bytes() for path in Path().iterdir()}


def assemble(text, flags=""):
    Path("a.s").write_text(text)
    assert vta(f"asm a.s -o a.bin {flags}") == 0


@pytest.fixture(autouse=True)
def dram(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image = np.random.default_rng(0).integers(-128, 128, 4 * 4096, np.int8)
    image[:4096] = 0
    image.tofile("in.bin")
    assemble(EXAMPLE)
    return image


@pytest.mark.parametrize("flags", ["", "--behaviour hardware"])
def test_the_example_in_the_docs(dram, capsys, flags):
    assert vta(f"{SIM} {flags}") == 0
    data = np.pad(dram[4096:4352].reshape(2, 8, 16)[:, :4], [(0, 0), (1, 1), (0, 0)]).astype(int)
    dram[12288:12480] = (data @ dram[8192:8448].reshape(16, 16).T >> 8).ravel()
    assert Path("out.bin").read_bytes() == dram.tobytes()
    printed = dict(line.split() for line in capsys.readouterr().out.splitlines())
    assert (printed["gemm_counter"], printed["inp_load_nbytes"]) == ("12", "128")
    assert int(printed["cycles"]) > 1000


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_disassembly_assembles_to_the_same_bytes(capsys, encoding):
    assert vta("disasm a.bin") == vta("disasm a.bin -o b.s") == 0
    text = capsys.readouterr().out
    assert text == Path("b.s").read_text()
    Path("b.s").write_text(text, encoding, newline="\r\n")
    assert vta("asm b.s -o b.bin") == 0
    assert Path("b.bin").read_bytes() == Path("a.bin").read_bytes()


def test_another_configuration(capsys):
    Path("c.json").write_text('{"LOG_BATCH": 1}')
    assemble(EXAMPLE.replace("dram=768", "dram=384"), "--vta-config c.json")
    assert vta(f"{SIM} --vta-config c.json") == 0
    assert re.search(r"inp_load_nbytes +256", capsys.readouterr().out)


def test_checks_and_behaviour_are_chosen_by_flags(capsys):
    assemble(EXAMPLE.replace("imm=8", "imm=20"))
    assert vta(SIM) == vta(f"{SIM} --behaviour hardware --no-checks") == 0
    assert vta(f"{SIM} --behaviour hardware") == 1
    assert "instruction 5: undefined shift" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "required: COMMAND"),
        ("sim a.bin", "required: --dram"),
        ("asm a.s", "required: -o/--output"),
        (f"{SIM} --behaviour chisel", "invalid choice"),
        (f"{SIM} --vta-config a.s", "a.s:1:1: not JSON"),
        ("disasm absent.bin", "cannot read 'absent.bin'"),
        ("disasm short.bin", "'short.bin' has 17 bytes"),
        ("asm a.bin -o out.bin", "is not text"),
        ("asm wrong.s -o out.bin", "wrong.s:2: unknown instruction 'stop'"),
        ("asm a.s -o a.s", "would overwrite the input"),
        ("sim a.bin --dram in.bin -o in.bin", "would overwrite the input"),
        ("sim a.bin --dram in.bin -o no/out.bin", "there is no folder"),
        ("sim a.bin --dram short.bin -o out.bin", "instruction 0: out of range: .* ends at 17"),
        ("sim a.bin --dram empty.bin -o out.bin", "instruction 0: out of range"),
        ("sim empty.bin --dram in.bin -o out.bin", "ends without a FINISH"),
    ],
)
def test_a_mistake_is_one_line_and_changes_no_file(capsys, command, message):
    contents = {
        "short.bin": bytes(17),
        "empty.bin": b"",
        "wrong.s": b"gemm\nstop",
        "out.bin": b"old",
    }
    for name, content in contents.items():
        Path(name).write_bytes(content)
    before = files()
    assert vta(command) == 1
    assert re.fullmatch(f"stepwell: error: .*{message}.*\n", capsys.readouterr().err)
    assert files() == before
