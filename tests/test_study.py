import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from simulated_answers import likert

import scalegauge as sg
from scalegauge.cli import main

FIXTURE = Path(__file__).parent / "fixtures" / "study-format-1.toml"
ONE = 'format = 1\n[[analysis]]\nname = "A"\nverb = "calibrate"\ndata = "answers.csv"\nitems = "q*"\n'
AGAIN = ONE.removeprefix("format = 1\n").replace('"A"', '"B"')


@pytest.fixture
def study(tmp_path):
    likert(400).to_csv(tmp_path / "answers.csv", index=False)
    return Path(shutil.copy(FIXTURE, tmp_path / "study.toml"))


def test_format_1_gives_what_the_verbs_give_one_by_one(study):
    data = study.parent / "answers.csv"
    reliability = sg.reliability(data, items="q*", cluster="school")
    calibration = sg.calibrate(data, items="q*")
    direct = [
        reliability,
        calibration,
        sg.estimate(data, calibration=calibration, cut_scores=[8]),
        sg.score(data, calibration=calibration),
        sg.plan(reliability, size=[20, 30]),
    ]
    result = sg.run(study)
    assert result.title == "Attitudes to maths"
    assert [part.title for part in result.parts] == list(result.tables["analyses"].analysis)
    for part, expected in zip(result.parts, direct, strict=True):
        for name, table in expected.tables.items():
            pd.testing.assert_frame_equal(part.tables[name], table)
    saved = sg.score(data, calibration=study.parent / "maths.json")
    pd.testing.assert_frame_equal(saved.tables["persons"], direct[3].tables["persons"])


def test_compared_models_keep_the_names_of_their_analyses(study):
    study.write_text(f"{ONE}{AGAIN}model = 'rsm'\n[[analysis]]\nverb = 'compare'\nmodels = ['B', 'A']")
    assert set(sg.run(study).parts[2].tables["models"].model) == {"A", "B"}


def test_workers_do_not_change_a_study(study):
    one, two = (json.loads(sg.run(study, jobs=jobs).to_json())["parts"] for jobs in (1, 2))
    assert one == two


def test_the_command_writes_one_report_and_keeps_off_the_inputs(study, capsys):
    data, report = study.parent / "answers.csv", study.parent / "all.xlsx"
    before = data.read_bytes()
    assert main(["run", str(study), "--report", str(report)]) == 0
    assert report.exists()
    assert "Larger classes" in capsys.readouterr().out
    assert main(["run", str(study), "--scores", str(data)]) == 2
    assert data.read_bytes() == before


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ONE.replace("format = 1", ""), "format = 1"),
        (ONE.replace("format = 1", "format = 2"), "Upgrade"),
        ("format = 1", "no analysis"),
        (ONE.replace("[[analysis]]", "[analysis]"), "no analysis"),
        (ONE.replace('"q*"', "q*"), "line 6"),
        ('data = "answers.csv"\n' + ONE, r"under \[defaults\]"),
        (ONE + "[defaults]\nitmes = 1", "Did you mean 'items'"),
        (ONE.replace("calibrate", "calibrat"), "Did you mean 'calibrate'"),
        (ONE.replace("calibrate", "run"), "no verb 'run'"),
        (ONE + "facet = 'mode'", "In 'A'.*Did you mean 'facets'"),
        (ONE + "report = 'a.html'", "--report"),
        (ONE + "scheduler = 'somewhere'", "--scheduler"),
        (ONE + "reference = 'mode=web'", "takes a table"),
        (ONE + "weights = ['a', 'b']", "takes one value"),
        (ONE.replace("answers.csv", "gone.csv"), "no file"),
        (ONE.replace('data = "answers.csv"', ""), "'data' is missing"),
        (ONE + ONE.removeprefix("format = 1"), "Two analyses have this name"),
        (ONE + AGAIN + "anchor = 'B'", "nor an earlier analysis"),
        (ONE + "save = 'answers.csv'", "overwritten"),
        (ONE + "save = 'study.toml'", "overwritten"),
        (ONE + "save = 'a.json'\n" + AGAIN + "save = './a.json'", "Two analyses save"),
        (ONE + "save = 'a.json'\n" + AGAIN.replace("q*", "z*"), "In 'B': No column matches"),
    ],
)
def test_a_faulty_study_is_refused_and_writes_nothing(study, text, message):
    study.write_text(text)
    with pytest.raises(sg.InputError, match=message):
        sg.run(study)
    assert sorted(path.name for path in study.parent.iterdir()) == ["answers.csv", "study.toml"]


def test_a_wrong_value_is_found_before_any_work(study, monkeypatch):
    monkeypatch.setattr("scalegauge.verbs.calibrate.analyse", None)
    study.write_text(f"{ONE}{AGAIN}model = 'rasch'")
    with pytest.raises(sg.InputError, match="In 'B': --model is 'pcm'"):
        sg.run(study)


def test_false_takes_a_default_back(study):
    study.write_text(f"{ONE}{AGAIN}cluster = false\n[defaults]\ncluster = 'school'")
    assert ["clusters" in part.tables for part in sg.run(study).parts] == [True, False]
