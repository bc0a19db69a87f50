"""What the lines of a datacard mean, by the rules of Combine's documentation."""

import gzip
import math

import pytest

from analysis.errors import AnalysisError
from analysis.inference.engine.formulas import parse_formula
from analysis.inference.models.cards.loading import load_datacard
from analysis.inference.models.cards.record import Gaussian, Poisson, Sideband
from tests.inference.cards.examples import COUNTING, write_card


@pytest.fixture
def load(tmp_path):
    return lambda more="", text=COUNTING, mass=None: load_datacard(write_card(tmp_path, text + more), mass)


def columns(card):
    return {f"{channel.name} {process.name}": process for channel in card.channels for process in channel.processes}


def log_normal(card, name):
    """The factors at -1 and +1 sigma in each column that has any."""
    return {
        place: pytest.approx((effect.down, effect.up))
        for place, process in columns(card).items()
        for effect in process.log_normals
        if effect.parameter == name
    }


def summary(card):
    counts = [channel.counts.tolist() for channel in card.channels]
    return counts, {place: (process.rate, process.log_normals) for place, process in columns(card).items()}


def test_a_counting_card(load):
    card = load()
    assert summary(card)[0] == [[12], [90]]
    rates = {place: (process.rate, process.is_signal) for place, process in columns(card).items()}
    assert rates == {
        "SR sig": (4, True),
        "SR W": (6, False),
        "SR WW": (3, False),
        "CR W": (80, False),
        "CR WW": (10, False),
    }
    assert log_normal(card, "jes") == {"SR W": (0.9, 1.2), "SR WW": (1.25, 0.8), "CR W": (1 / 1.05, 1.05)}
    assert card.parameters["jes"].constraint == Gaussian(0, 1, 1)


NAMES, NUMBERS = COUNTING.splitlines(keepends=True)[6:8]


@pytest.mark.parametrize(
    "typed",
    [
        COUNTING.replace("\n", "\r\n").encode(),
        COUNTING.replace("\n", "\r").encode(),
        COUNTING.replace("  ", "\t").encode(),
        COUNTING.replace("  ", "\N{NO-BREAK SPACE}").encode(),
        COUNTING.replace("\n", "  # a comment, 1.5\n\n  -----\n  ").encode(),
        COUNTING.encode("utf-8-sig"),
        f"Müller's shape analysis at 5 fb\nrate of events is low\nbin by bin\n{COUNTING}".encode("latin-1"),
        COUNTING.replace("1.1\n", "1.1  10% on the luminosity\n").encode(),
        COUNTING.replace("imax 2", "imax 2 number of channels").replace("observation", "Observation").encode(),
        COUNTING.replace(NAMES + NUMBERS, NUMBERS + NAMES).encode(),
        COUNTING.replace("bin          SR  CR\n", "").encode(),
        COUNTING.replace("kmax *", "kmax 2\nshapes * * FAKE").rstrip().encode(),
    ],
    ids=range(12),
)
def test_a_card_as_people_type_it(tmp_path, load, typed):
    assert summary(load_datacard(write_card(tmp_path, typed))) == summary(load())


def test_a_packed_card(tmp_path, load):
    (tmp_path / "card.txt.gz").write_bytes(gzip.compress(COUNTING.encode()))
    assert summary(load_datacard(str(tmp_path / "card.txt.gz"))) == summary(load())


def test_a_rate_of_zero_leaves_a_column_out_unless_it_has_a_sideband(load):
    text = COUNTING.replace("4    6    3 ", "4    0    0 ")
    card = load("side gmN 0 - 0.5 - - -\nunused lnN - - 1.3 - -", text)
    assert list(columns(card)) == ["SR sig", "SR W", "CR W", "CR WW"] and "unused" not in card.parameters
    assert columns(card)["SR W"].sideband == Sideband("side", 0.5)
    assert (card.parameters["side"].constraint, card.parameters["side"].start) == (Poisson(0, 1), 1)


def test_rate_params_and_their_ranges(load):
    card = load(
        "a rateParam * W* 2 [0, 5]\nb rateParam SR W 3\nc rateParam CR WW 1 [0,9]\nc param 1.5 -0.1/+0.2\n"
        "b flatParam\nnuisance edit freeze b\nall group = a jes\nall group += c\n"
    )
    factors = {place: [factor.name for factor in process.factors] for place, process in columns(card).items()}
    assert factors == {"SR sig": [], "SR W": ["a", "b"], "SR WW": ["a"], "CR W": ["a"], "CR WW": ["a", "c"]}
    a, b, c = (card.parameters[name] for name in "abc")
    assert (a.start, a.low, a.high, a.constraint, a.is_frozen) == (2, 0, 5, None, False)
    assert (b.start, b.low, b.high, b.is_frozen) == (3, -math.inf, math.inf, True)
    assert (c.start, c.low, c.high) == pytest.approx((1.5, 1.1, 2.3)) and c.constraint == Gaussian(1.5, 0.1, 0.2)
    assert card.groups == {"all": ["a", "jes", "c"]}


def test_a_rate_param_counts_once_for_each_line_that_applies(load):
    (factor,) = columns(load("a rateParam SR W 3\na rateParam * W 3"))["SR W"].factors
    assert parse_formula(factor.formula).evaluate({"a": 3}) == pytest.approx(9)  # as Combine 10.6 has it


@pytest.mark.parametrize(
    ("definition", "value"),
    [
        ("(@0*@1/@2) a,b,lambda", 2 * 3 / 5),
        ("(@0 - @1) a, b", -1),
        ("-@0^2+x[1] a,b", -1),
        ("TMath::Power(@0,TMath::Sqrt(b+1))*1e-1 a,b", 0.4),
        ("TMath::Max(0.,@0-@1)+fabs(-@0) a,b", 2),
        ("@0*1/4+1./2+2^@0^2 a", 17),
        ("@0/@1 a,inner", 2 / 8),
        ("@0*@1*(1+@2) MH,r,jes", 125 * 7 * 1.5),
    ],
)
def test_formulas(load, definition, value):
    others = "a extArg 2\nb extArg 3 [0,9]\nlambda extArg 5 [const]\ninner rateParam CR W @0+@1 b,lambda\n"
    card = load(f"f rateParam SR W {definition}\n{others}", mass=125)
    (factor,) = columns(card)["SR W"].factors
    formula = parse_formula(factor.formula)
    assert formula.evaluate({"a": 2, "b": 3, "lambda": 5, "r": 7, "jes": 0.5}) == pytest.approx(value)
    assert set(formula.parameters) <= {"r", *card.parameters} and card.parameters["lambda"].is_frozen


BOTH = math.exp(math.hypot(math.log(1.1), math.log(1.05)))
JES = {"SR W": (0.9, 1.2), "SR WW": (1.25, 0.8), "CR W": (1 / 1.05, 1.05)}


@pytest.mark.parametrize(
    ("edit", "name", "expected"),
    [
        ("add W.* CR new lnN 0.5/2", "new", {"CR W": (0.5, 2), "CR WW": (0.5, 2)}),
        ("add W CR jes lnN 2 overwrite", "jes", JES | {"CR W": (0.5, 2)}),
        ("add W CR jes lnN 1.1 addq", "jes", JES | {"CR W": (1 / BOTH, BOTH)}),
        ("drop W * j.*", "jes", {"SR WW": (1.25, 0.8)}),
        ("drop WW|W SR jes", "jes", {"CR W": JES["CR W"]}),
        ("drop W SR none ifexists", "jes", JES),
        ("rename jes new", "new", JES),
        ("rename * SR jes new", "jes", {"CR W": JES["CR W"]}),
        ("rename * CR jes new", "new", {"CR W": JES["CR W"]}),
        ("merge W CR jes lumi", "jes", JES | {"CR W": (1 / BOTH, BOTH)}),
        ("split * CR jes one two 2 4", "two", {"CR W": (0.25, 4)}),
        ("flip * SR jes n2p", "jes", JES | {"SR WW": (0.8, 1.25)}),
        ("flip * SR jes p2n", "jes", JES | {"SR W": (1 / 0.9, 1 / 1.2)}),
        ("changepdf jes lnU", "jes", JES),
    ],
)
def test_edits(load, edit, name, expected):
    card = load(f"nuisance edit {edit}")
    assert log_normal(card, name) == expected
    assert (card.parameters[name].constraint is None) == ("lnU" in edit)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("x lnN 1.1 - -", "3 entries for 5 columns"),
        ("x lnN 1.1 - - - - 1.2", "6 entries for 5 columns"),
        ("x lnN 1,1 - - - -", "'1,1' is not a number"),
        ("x lnN nan - - - -", "'nan' is not a number"),
        ("x lnN -1.1 - - - -", "cannot be negative"),
        ("x lnn 1.1 - - - -", "did you mean 'lnN'"),
        ("x", "stands alone"),
        ("x shape 1 - - - -", "no 'shapes' line names variations"),
        ("x gmN 10 - 0.1 - - -", "are not the rate"),
        ("r lnN 1.1 - - - -", "is the signal strength"),
        ("jes lnU 2 - - - -", "constraints differ"),
        ("x discrete", "RooWorkspace"),
        ("x constr @0 lumi 0.1", "cannot be expressed"),
        ("x rateParam SR Z* 1", "no process is called 'Z\\*'"),
        ("x rateParam SR W 9 [0,5]", "outside the range"),
        ("x rateParam SR W xs.root:w", "RooWorkspace"),
        ("x rateParam SR W @0 lumy", "did you mean 'lumi'"),
        ("x rateParam SR W @0*@1 lumi", "@1, which is not among"),
        ("x rateParam SR W 2*@0 x", "depends on itself"),
        ("x rateParam SR W @0 MH", "--mass"),
        ("x rateParam SR W (@0>0?1:2) lumi", "'\\?'"),
        ("x rateParam SR W __import__(@0) lumi", "__import__"),
        ("x rateParam SR W @0*(1+2)+(1+2)/4 lumi", "divides whole numbers"),
        ("x param 1 0", "above 0"),
        ("x group = lumi jer", "'jer'.*did you mean 'jes'"),
        ("XR autoMCStats 0", "no channel is called"),
        ("nuisance edit drop W SR jer", "did you mean 'jes'"),
        ("nuisance edit drop W( SR jes", "not a regular expression"),
        ("nuisance edit add W SR jes lnN 1.1", "addq or overwrite"),
        ("nuisance edit add WW SR jes lnN 1.1 addq", "opposite ways"),
    ],
)
def test_a_bad_line_is_named(load, line, message):
    with pytest.raises(AnalysisError, match=f"card.txt, line 12: .*{message}"):
        load(line)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("imax 2", "imax 3", "line 1: imax is 3"),
        ("kmax *", "kmax 3", "line 3: kmax is 3, but .* is 2"),
        ("kmax *", "shapes * * ws.root w:$PROCESS", "line 3: .*RooWorkspace"),
        ("kmax *", "shape * * shapes.root $PROCESS", "line 3: .*did you mean 'shapes'"),
        ("kmax *", "x lnN 1.1 - - - -", "line 3: .*belongs below"),
        ("observation", "obsevation", "line 5: .*did you mean 'observation'"),
        ("12  90", "12  -1", "line 5: .*cannot be -1"),
        ("0    1    2    1", "0    1    2    0", "line 8: 'W' is a signal in one"),
        ("80   10", "80", "line 9: this line has 4 entries"),
        ("rate", "rates", "no line that starts with 'rate'"),
    ],
)
def test_a_bad_header_is_named(load, old, new, message):
    with pytest.raises(AnalysisError, match=message):
        load(text=COUNTING.replace(old, new))


def test_formulas_that_double_each_other_are_refused_at_once(load):
    lines = [f"f{level + 1} rateParam SR W @0*@0 f{level}" for level in range(40)]
    with pytest.raises(AnalysisError, match="over 100,000 characters"):
        load("\n".join(["f0 extArg 1", *lines]))
