"""A changed or truncated card or shape file gives a model that can be read, or one message: never a traceback."""

import random

import pytest

from analysis.errors import AnalysisError
from analysis.inference import read_datacard
from analysis.inference.models.reader import read_model
from tests.inference.cards.examples import COUNTING, SHAPES, write_card

EVERYTHING = (
    COUNTING
    + """\
side gmN 12 - 0.5 - - -
wide lnU - - 2 - 2
cut trG 0.1 - - - -
gamma gmM - - - 0.2 -
a rateParam CR W 1 [0,5]
a param 1 -0.1/+0.2 [0,3]
b extArg 2 [const]
f rateParam * WW (@0*sqrt(@1)) a,b
b flatParam
some group = a lumi
nuisance edit add W CR jes lnN 1.1 addq
nuisance edit rename * SR lumi other
nuisance edit merge W CR jes lumi
nuisance edit split * SR jes one two 1.1 1.2
nuisance edit flip * * one p2n
nuisance edit changepdf two trG
nuisance edit rename a alpha
nuisance edit drop W SR other
nuisance edit freeze wide
"""
)
ODD_WORDS = [
    "0",
    "-1",
    "1e308",
    "1e-320",
    "nan",
    "*",
    "-",
    "/",
    "[",
    "[1,1]",
    "(",
    "`",
    "r",
    "mu",
    "é",
    "\0",
    "$",
    "@9",
]


def changed(text, rng):
    """The text with a word or a line replaced, dropped or repeated."""
    lines = [line.split() for line in text.splitlines()]
    line = rng.choice(lines)
    position = rng.randrange(len(line))
    match rng.randrange(6):
        case 0 | 1:
            line[position] = rng.choice(ODD_WORDS)
        case 2:
            line[position] = rng.choice(text.split())
        case 3:
            del line[position]
        case 4:
            lines.remove(line)
        case 5:
            lines.insert(rng.randrange(len(lines)), line)
    return "\n".join(" ".join(words) for words in lines if words)


def is_read(path):
    try:
        workspace = read_datacard(path, mass=125)
    except AnalysisError as error:
        assert str(error).startswith(path) and "\n" not in str(error)
        return False
    try:
        read_model(workspace)
    except AnalysisError:
        return False
    return True


@pytest.mark.parametrize("rounds", [20, pytest.param(400, marks=pytest.mark.slow)])
@pytest.mark.parametrize("text", [EVERYTHING, SHAPES], ids=["counting", "shapes"])
def test_changed_and_truncated_cards(tmp_path, text, rounds):
    rng = random.Random(rounds)
    assert is_read(write_card(tmp_path, text))
    outcomes = set()
    for _ in range(rounds):
        outcomes.add(is_read(write_card(tmp_path, changed(text, rng))))
        outcomes.add(is_read(write_card(tmp_path, text[: rng.randrange(len(text))])))
    assert outcomes == {True, False}


@pytest.mark.parametrize("rounds", [20, pytest.param(200, marks=pytest.mark.slow)])
def test_changed_and_truncated_root_files(tmp_path, rounds):
    rng = random.Random(rounds)
    path = write_card(tmp_path, SHAPES)
    whole = (tmp_path / "shapes.root").read_bytes()
    histograms_end = whole.index(b"StreamerInfo")
    outcomes = set()
    for _ in range(rounds):
        cut = rng.randrange(histograms_end)
        for damaged in whole[:cut], whole[:cut] + rng.randbytes(4) + whole[cut + 4 :]:
            (tmp_path / "shapes.root").write_bytes(damaged)
            outcomes.add(is_read(path))
    assert outcomes == {True, False}
