import pytest

from tests.tasks.law_runner import Law

CONFIG = """
luminosity: {luminosity}
selection: vh_bb
processes: {{VH: {{signal: true}}, TT: {{}}}}
datasets:
  WH: {{process: VH, cross_section: 0.26}}
  TT: {{cross_section: 832}}
simulation: {{events: 8000}}
comparison: {{classifiers: [bdt, dnn], feature_sets: {sets}}}
"""


@pytest.mark.slow
def test_compare_classifiers(tmp_path):
    law = Law(tmp_path)
    law.write(CONFIG.format(luminosity=20, sets="[subset, low-level]"))
    selected, rows = law.result("SelectEvents")["yields"], law.result("CompareClassifiers")["rows"]
    assert [(row["feature_set"], row["kind"]) for row in rows] == [
        (features, kind) for features in ("subset", "low-level") for kind in ("bdt", "dnn")
    ]
    for row in rows:
        # At 1/fb the yields would be a twentieth of these.
        assert 0.1 < row["signal"] / selected["VH"] < 1
        assert row["background"] / selected["TT"] < row["signal"] / selected["VH"] / 3
        assert row["auc"] > 0.7

    features = rows[0]["feature_names"][:2]
    law.write(CONFIG.format(luminosity=20, sets={"my pair": features}))
    assert [row["feature_names"] for row in law.result("CompareClassifiers")["rows"]] == [features] * 2

    law.write(CONFIG.format(luminosity=20, sets="[lowlevel]"))
    assert "no feature set 'lowlevel'; did you mean 'low-level'" in law.fail("CompareClassifiers")
