"""Files of tuning records: what is tolerated, what is refused, and which record wins."""

import json
import warnings
from pathlib import Path

import pytest

from stepwell import RecordError, StepwellWarning
from stepwell.support.outcomes import Outcome, Unit
from stepwell.targets.history import History
from stepwell.targets.knobs import format_knobs, parse_knobs
from stepwell.targets.record_files import RecordWriter, read_records
from stepwell.targets.records import Record, Verdict, Workload, machine_of
from stepwell.targets.target import parse_target

TARGET = parse_target("llvm -mtriple=x86_64-linux-gnu -mcpu=znver3 -num-cores=2")
WORKLOAD = Workload("0123", 'a "convolution" }}}, größer')


def record(band, time=0.5, verdict=None, target=TARGET):
    outcome = Outcome(error="crashed") if time is None else Outcome(time, 1.0, 0.01)
    return Record(WORKLOAD, machine_of(target), {"band": band, "tile": (6, 2)}, outcome, verdict)


RECORDS = [record(1), record(2, None), record("whole", 0.25, Verdict.KEPT)]
LINES = [each.to_line() for each in RECORDS]
TEXT = "\n".join(LINES) + "\n"
SAVED_AS = {
    "plain": TEXT.encode(),
    "no last newline": TEXT.strip().encode(),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "cr": TEXT.replace("\n", "\r").encode(),
    "bom": TEXT.encode("utf-8-sig"),
    "utf-16": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "blank lines and comments": ("\n# mine\n" + TEXT.replace("\n", " \n\t\n")).encode(),
    "joined files": b"".join(line.encode("utf-8-sig") for line in LINES),
    "zeros from a crash": TEXT.encode() + bytes(40),
    "sorted keys": "\n".join(json.dumps(json.loads(x), sort_keys=True) for x in LINES).encode(),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "records.jsonl"


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_is_read_and_added_to_however_it_was_saved(form, path):
    path.write_bytes(SAVED_AS[form])
    with warnings.catch_warnings(action="error"):
        assert read_records(path) == RECORDS
        RecordWriter(path)(record(9))
        assert read_records(path) == [*RECORDS, record(9)]


def test_a_last_line_torn_anywhere_loses_only_itself(path):
    for length in range(1, len(LINES[0])):
        path.write_text(TEXT + LINES[0][:length])
        with pytest.warns(StepwellWarning, match=r"records.jsonl:4: .* cut short"):
            writer = RecordWriter(path)
        writer(record(9))
        assert writer.existing == RECORDS
        assert path.read_text() == TEXT + record(9).to_line() + "\n"


def test_a_torn_line_does_not_swallow_the_file_joined_to_it(path):
    path.write_text(LINES[0][:50] + TEXT)
    with pytest.warns(StepwellWarning, match="cut short"):
        assert read_records(path) == RECORDS


def changed(**fields):
    return json.dumps(json.loads(LINES[0]) | fields)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"input": ["llvm", "matmul", [8], {}], "config": {}, "result": [[0.1], 0]}', "by TVM"),
        ('{"i": [["[\\"matmul\\"]", "llvm"], [[], []]], "r": [[0.1], 0], "v": "v0.6"}', "by TVM"),
        ('[0, [[[], []], [0.1], {"kind": "llvm"}, []]]', "by TVM"),
        ("__import__('os').remove('records.jsonl')", "expected a tuning record"),
        ('{"name": "something else"}', "expected a tuning record"),
        ("[" * 100_000, "expected a tuning record"),
        (changed(stepwell_tuning=2), "format 2.*upgrade"),
        (changed(stepwell_tuning="1"), "'stepwell_tuning' must be a number"),
        (LINES[0][:-1] + ",}", "damaged: it is not JSON"),
        (changed(time=-1), "'time' must be a number"),
        (changed(time=float("nan")), "'time' must be a number"),
        (changed(schedule={"band": 1.5}), "knob 'band' must be"),
        (changed(schedule="band=1"), "'schedule' must be an object"),
        (changed(verdict="best"), "damaged"),
        (changed(error="crashed"), "failed can have no time"),
    ],
    ids=lambda value: value[:24],
)
def test_other_content_is_refused_and_left_alone(line, message, path):
    path.write_text(TEXT + line)
    for open_ in (read_records, RecordWriter):
        with pytest.raises(RecordError, match=f"records.jsonl:4: .*{message}"):
            open_(path)
    assert path.read_text() == TEXT + line


def test_only_a_confirmed_schedule_wins_and_only_until_it_is_dropped():
    def winner(*records):
        return History(records).winner(WORKLOAD, TARGET)

    first, second = record(1, 0.8, Verdict.KEPT), record(2, 0.9, Verdict.KEPT)
    assert winner(record(3, 0.1)) is None
    assert winner(first, record(3, 0.1)) == first
    assert winner(first, second) == second
    assert winner(first, second, record(2, 1.1, Verdict.DROPPED)) == first
    trials = History([record(1, 0.7), record(2, None), record(3, 0.6), record(4, 0.9)])
    assert trials.best(WORKLOAD, TARGET) == record(3, 0.6)


def test_records_apply_to_one_machine_however_it_is_spelt():
    history = History([record(1, 0.5, Verdict.KEPT)], "'f'")
    same = parse_target("llvm -num-cores=2 -mcpu=znver3 -mtriple=x86_64-unknown-linux-gnu")
    other = parse_target("llvm -mtriple=x86_64-linux-gnu -mcpu=znver3 -num-cores=4")
    assert history.winner(WORKLOAD, same) and not history.winner(WORKLOAD, other)
    with pytest.warns(StepwellWarning, match="'f'.*another target.*2 cores.*4 cores"):
        history.warn_if_foreign(other)


@pytest.mark.parametrize("knobs", [{}, {"a": 1, "b": (2,), "c": (3, -4), "d": "x-1"}])
def test_knobs_survive_text(knobs):
    assert parse_knobs(format_knobs(knobs)) == knobs


def test_records_of_format_1_still_open():
    """Never regenerate the file. A lit test applies it to its model."""
    records = read_records(Path(__file__).with_name("stored") / "tuning-1/records.jsonl")
    assert [each.verdict for each in records] == [None, None, "kept", "kept", "dropped", None]
    assert records[0].knobs == {"algorithm": (2, 2), "band": 1}
    assert records[0].outcome == Outcome(0.0008, 0.001, 0.02)
    assert records[1].outcome.error == "running: timed out after 10 s"
    assert records[-1].outcome == Outcome(9000, 10000, unit=Unit.CYCLES)
