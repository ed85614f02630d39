"""The options that commands share, on small commands made for the purpose."""

import errno
import hashlib
import json
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

import bumpscope as bs
from bumpscope.cli.commands import inspect, report
from bumpscope.cli.main import main
from bumpscope.cli.options.events import event_input
from bumpscope.cli.options.output import result_command
from bumpscope.cli.options.parameters import SOURCE
from bumpscope.cli.options.spectrum import channel_names, read_alike, spectrum_input

SPECTRUM = "low,high,count,fit\n0,1,9,8.5\n1,2,7,6.5\n2,3,4,4.5\n3,4,2,2.5\n"
EVENTS = "m,pt,class,w\n0.5,30,s,2\n1.5,10,b,1\n1.6,40,b,3\n"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in {"a.csv": SPECTRUM, "b.csv": SPECTRUM, "events.csv": EVENTS}.items():
        Path(name).write_text(content)


@pytest.fixture
def seen():
    return {}


@pytest.fixture
def hunt(specimen, seen):
    @result_command("hunt", plots=True)
    @spectrum_input(several=True)
    @click.option("--background", type=SOURCE)
    @click.option("--seed", default=17)
    def command(spectra, background, seed):
        print("a library's chatter")
        seen.update(zip(channel_names(), (each.values().tolist() for each in spectra), strict=True))
        if background:
            seen["background"] = read_alike(background).values().tolist()
        return specimen

    return command


def run(command, line):
    return CliRunner().invoke(command, line, catch_exceptions=False)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("a.csv b.csv --rebin 2", {"a": [16, 6], "b": [16, 6]}),
        ("a.csv --column count --column fit --rebin 0,4", {"count": [22], "fit": [22]}),
        ("a.csv --range 1 3 --blind 1 2 --background fit", {"a": [0, 4], "background": [6.5, 4.5]}),
        ("a.csv --range 2 inf --background b.csv:fit", {"a": [4, 2], "background": [4.5, 2.5]}),
        ("events.csv --column m --histogram 0,1,2 --weight w --select pt>20", {"events": [2, 3]}),
    ],
)
def test_spectra_reach_the_command(hunt, seen, line, expected):
    run(hunt, f"{line} --no-plot")
    assert seen == expected
    assert not list(Path().glob("*.png"))


def test_what_is_decided_about_a_background_is_said(hunt):
    Path("fit.csv").write_text("mass,fit\n0.5,8.5\n1.5,6.5\n2.5,4.5\n3.5,2.5\n")
    _, note = run(hunt, "a.csv --background fit.csv --no-plot").stderr.splitlines()
    assert note == "Note: fit.csv: Took the masses as the centres of bins 1 wide."


def test_a_template_is_read_whole():
    command = click.command()(
        spectrum_input()(lambda spectrum: print(read_alike("fit", whole=True)))
    )
    assert "4 bins" in run(command, "a.csv --range 1 3 --rebin 2").stdout


def test_events_reach_the_command(seen):
    command = click.command()(event_input()(lambda events: seen.update(events, y=events.labels)))
    outcome = run(command, "events.csv --columns p*,x=max(m,1)")
    assert {name: list(each) for name, each in seen.items()} == {
        "pt": [30, 10, 40],
        "x": [1, 1.5, 1.6],
        "y": [1, 0, 0],
    }
    assert "'s' as signal" in outcome.stderr


def test_json_is_alone_on_stdout_and_the_plot_is_saved_unasked(hunt, specimen):
    assert json.loads(run(hunt, "a.csv --json").stdout) == specimen.to_dict()
    assert Path("a-hunt.png").read_bytes().startswith(b"\x89PNG")


def test_json_does_not_hide_the_notes():
    Path("w.csv").write_text("low,high,count\n0,1,8.5\n1,2,6.5\n2,3,4.5\n")
    assert "not whole numbers" in run(inspect.command, "w.csv --json").stderr


def test_other_plots_stay_in_the_folder(hunt):
    run(hunt, "a.csv --plot p.svg --all-plots")
    assert len(list(Path().glob("p*.svg"))) == 2


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("a.csv --save ./a.csv", "is an input"),
        ("a.csv:count --report link", "is an input"),
        ("*.csv --save b.csv", "is an input"),
        ("a.csv --background b.csv:fit --save b.csv", "is an input"),
        ("a.csv --save x --report x", "two outputs"),
        ("a.csv --save absent/x.json", "no folder"),
        ("a.csv --plot x.jpg", ".pdf, .png, .svg"),
    ],
)
def test_outputs_are_checked_before_the_work(hunt, seen, line, cause):
    Path("link").symlink_to("a.csv")
    with pytest.raises(bs.InputError, match=cause):
        run(hunt, line)
    assert not seen
    assert Path("a.csv").read_text() == Path("b.csv").read_text() == SPECTRUM


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("inspect a.csv --plot p.svg --all-plots", "p-fit.svg"),
        ("limits a.csv --background fit --mass 2 --width 0.3", "a-limits.png"),
        ("report r.json", "r.html"),
    ],
)
def test_a_file_that_was_not_named_is_never_replaced(line, name):
    run(main, "fit a.csv --background fit --save r.json")
    before = set(Path().iterdir())
    run(main, line)
    unnamed = set(Path().iterdir()) - before - {Path("p.svg")}
    assert unnamed == {Path(name)}
    for path in unnamed:
        path.write_text("mine")
    said = run(main, line).stderr
    assert {path.read_text() for path in unnamed} == {"mine"}
    for path in unnamed:
        assert f"Saved {path.stem}-2{path.suffix}" in said


@pytest.mark.parametrize("option", ["--save", "--report"])
def test_merge_keeps_its_shards(option):
    for name, share in (("one", "1/2"), ("two", "2/2")):
        run(
            main,
            f"search a.csv --background fit --toys 20 --shard {share} --checkpoint {name}",
        )
    shard = Path("one").read_bytes()
    assert "one is an input" in run(main, f"merge one two {option} one").stderr
    assert Path("one").read_bytes() == shard


def test_a_full_disk_loses_no_result_and_is_named(monkeypatch):
    def fill_the_disk(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    printed = run(main, "fit a.csv --background fit").stdout
    monkeypatch.setattr(Path, "write_text", fill_the_disk)
    outcome = run(main, "fit a.csv --background fit --save r.json --plot p.svg")
    assert (outcome.exit_code, outcome.stdout) == (1, printed)
    assert "No space left on device: 'r.json'" in outcome.stderr
    assert Path("p.svg").exists()


def test_report_is_redrawn_whole_from_the_saved_result(hunt):
    run(hunt, "a.csv --no-plot --save result.json --report first.html")
    Path("a.csv").unlink()
    run(report.command, "result.json")
    page = Path("result.html").read_text()
    assert page == Path("first.html").read_text()
    assert hashlib.sha256(SPECTRUM.encode()).hexdigest() in page
    assert "seed</th><td>17<" in page


def test_report_refuses_a_result_that_cannot_be_drawn(specimen):
    Path("result.json").write_text(json.dumps(specimen.to_dict() | {"counts": [1, 2, 3]}))
    with pytest.raises(bs.InputError, match="damaged"):
        run(report.command, "result.json")


def test_inspect_says_how_to_pick():
    assert "bumpscope search a.csv --column count" in run(inspect.command, "a.csv").stdout
    (table,) = json.loads(run(inspect.command, "events.csv --json").stdout)["tables"]
    assert table["columns"] == {"m": "number", "pt": "number", "class": "text", "w": "number"}
