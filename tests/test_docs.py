"""The generated pages are current, and what the pages show and link to exists."""

import re

import pytest

from docs import listings
from docs.generate import FOLDER, PAGES
from stepwell.dialects import relay, te, tir
from stepwell.lowering.pipelines import PASSES, PIPELINES
from tests.harness import check_model, normal, parsed


def read(name):
    return (FOLDER / name).read_text("utf-8")


@pytest.mark.parametrize("name", PAGES)
def test_a_generated_page_is_current(name):
    assert read(name) == PAGES[name](), f"docs/{name} is stale; run `make docs`"


def test_the_walkthrough_compiles_a_model_that_computes_the_right_answer():
    check_model(listings.model(), {"x": normal(1, 8, 12, 12)}, levels=[3])


def test_the_listings_are_short_and_name_no_file():
    for name, text in listings.listings().items():
        assert 3 < len(text.splitlines()) <= 60, name
        assert not re.search(r"/\w+/|\.onnx|\.py\b", text), name


def test_the_assembly_is_as_the_walkthrough_describes_it():
    lines = [line.split(maxsplit=1) for line in listings.listings()["assembly"].splitlines()]
    (label,), *body = lines
    accumulators = [operands.split()[-1] for name, operands in body if name.startswith("vfmadd")]
    assert len(set(accumulators)) == len(accumulators) > 1
    assert not [operands for _, operands in body if operands.endswith(")")], "it stores"
    assert body[-1][1] + ":" == label, "it is not a loop"


@pytest.mark.parametrize("name", ["ir.md", "walkthrough.md"])
def test_the_ops_and_passes_that_a_page_names_exist(name):
    known = {op.name for dialect in (relay.Relay, te.Te, tir.Tir) for op in dialect.operations}
    named = set(re.findall(r"`((?:relay|te|tir|to|emit)[.-][\w-]+)", read(name)))
    assert named and named <= {*known, *PASSES, *PIPELINES}


def test_the_whole_functions_in_the_ir_page_verify():
    examples = re.findall(r"```mlir\n(func\.func.*?)```", read("ir.md"), re.DOTALL)
    assert examples
    for example in examples:
        parsed(example)


def test_links_between_pages_lead_somewhere():
    for page in FOLDER.glob("*.md"):
        for target in re.findall(r"\]\(([\w./-]+\.md)[#)]", page.read_text("utf-8")):
            assert (FOLDER / target).exists(), f"{page.name} links to {target}"
