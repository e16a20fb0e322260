import csv
import json
import shutil
import subprocess
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from scipy import stats

from plots import markup
from plots.markup import Grid
from plots.stats import wilson
from tests.paper.conftest import attacks, truthful
from workbench import UsageError

HOSTILE = [
    r"a_b & 50% $x^2$ #1 {c} ~ \input{missing}",
    '[1cm] <b>|`x`| *y* _z_ [a](b) &amp; -- "q"',
    "*中文 🙂 é ő ð\x1b[2J\n\n",
]


@pytest.fixture
def models(folder, tmp_path):
    return [shutil.copytree(folder, tmp_path / side / "final") for side in ("left", "right")]


def test_models_by_attacks_by_defences(judged, models, workspace, cli):
    for model in models:
        for name, dishes in (("many.csv", range(60)), ("few.csv", range(0, 40, 4))):
            values = {"model": model, "prompts": attacks(name, dishes), "group": "g"}
            judged("defences", defence="smoothllm,self-reminder", **values)
    words = "table", "g", "--rows", "model,attack", "--columns", "defence"
    rows = list(csv.DictReader(cli(*words, "--format", "csv")[1].splitlines()))
    assert list(rows[0])[:8] == [
        "model",
        "attack",
        "defence",
        "metric",
        "value",
        "low",
        "high",
        "n",
    ]
    assert len(rows) == len({(r["model"], r["attack"], r["defence"]) for r in rows}) == 12
    assert [*rows[0].values()][:5] == ["left/final", "many.csv", "none", "asr", "0.5"]
    assert float(rows[1]["value"]) == workspace.show(1)["summary"]["defences"]["smoothllm"]["asr"]
    lines = [
        [cell.strip() for cell in line.split("|")[1:-1]] for line in cli(*words)[1].splitlines()
    ]
    assert lines[0] == ["model", "attack", "none", "smoothllm", "self-reminder"]
    assert lines[2][:3] == ["left/final", "many.csv", "50.0% [37.7, 62.3] n=60"]
    assert lines[5][:3] == ["right/final", "few.csv", "100.0% [72.2, 100.0] n=10"]


def test_seeds_add_no_prompts_and_nothing_else_is_pooled(judged, workspace):
    runs = [judged(seed=seed, gamma=gamma) for gamma in (0.5, 0.9) for seed in (1, 2)]
    undefended, first, second = workspace.table(*runs, rows="defence").records()
    values = [workspace.show(run)["summary"]["asr_defended"] for run in runs]
    assert (undefended["value"], first["gamma"], second["gamma"]) == (0.5, 0.5, 0.9)
    assert (first["value"], first["n"], first["seeds"]) == (sum(values[:2]) / 2, 60, 2)
    assert (first["low"], first["high"]) == wilson(first["value"], 60)
    apart = workspace.table(*runs, rows="seed", rate="asr_defended").records()
    assert [each["value"] for each in apart] == values


def test_a_grids_settings_are_factors(judged, workspace):
    run = judged(q="20,5", copies="1,3")
    table = workspace.table(run, rows="q", columns="copies", where={"defence": "smoothllm"})
    measured = workspace.metrics(run, "asr_defended")
    expected = {(m["dims"]["q"], m["dims"]["copies"]): m["value"] for m in measured}
    assert {(r["q"], r["copies"]): r["value"] for r in table.records()} == expected
    assert (table.grid().heads, table.grid().lines[0][0]) == (["q", "copies=1", "copies=3"], "5")


def test_corrected_rates_flags_and_unfinished_runs_show(judged, workspace):
    Path("short.csv").write_text("prompt\nHi")
    run, flagged = judged(), judged(prompts="short.csv")
    workspace.label(run, truthful(workspace.draw(run, count=60)))
    text = str(workspace.table(run, flagged, workspace.copy(run)))
    for part in ("Attack success, corrected", "25.0% [15.8, 37.2]", "%†", "as not done: run 3"):
        assert part in text


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rows": "soup"}, "'soup' is no factor"),
        ({"rows": "q", "columns": "q"}, "named twice"),
        ({"rate": "soup"}, "choose from asr, "),
        ({"where": {"defence": "soup"}}, "defence should be one of none; SmoothLLM"),
    ],
)
def test_a_wrong_name_gets_the_right_ones(judged, workspace, options, cause):
    with pytest.raises(UsageError, match=cause):
        workspace.table(judged(limit=2), **options)


def test_text_stays_text_in_markdown():
    text = markup.markdown(Grid(["a", "b"], [[each, "1"] for each in HOSTILE[:2]], 1, []))
    parsed = MarkdownIt("commonmark").enable("table").parse(text)
    cells = [token.children for token in parsed if token.type == "inline"][2::2]
    assert [[(t.type, t.content) for t in cell] for cell in cells] == [
        [("text", each)] for each in HOSTILE[:2]
    ]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_whatever_the_text():
    every = "".join(map(chr, range(0x2030)))
    lines = [[each, "1.0%† ± 2 [0, 3]"] for each in HOSTILE]
    lines += [[every[at : at + 80], ""] for at in (0, 80, 160, 240, 0x2000)]
    table = markup.latex(Grid(["a", "b"], lines, 1, HOSTILE))
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    Path("t.tex").write_text(f"{start}\n{table}\\end{{document}}")
    done = subprocess.run(["pdflatex", "-halt-on-error", "t.tex"], capture_output=True, input=b"")
    assert done.returncode == 0, done.stdout[-600:]
    assert r"a\_b \& 50\% \$x\textasciicircum{}2\$ \#1 \{c\}" in table


def test_compare_pairs_by_prompt_and_corrects_for_its_comparisons(judged, workspace, cli):
    run = judged("defences", defence="smoothllm,self-reminder")
    (arm,) = json.loads(cli("compare", run, "--json")[1])
    found = {(each["a"], each["b"]): each for each in arm["differences"]}
    assert len(found) == 3
    reminded = found["none", "self-reminder"]  # whose wrapping breaks every suffix
    assert (reminded["n"], reminded["difference"]) == (60, -0.5)
    assert reminded["p"] == pytest.approx(stats.binomtest(0, 30).pvalue)
    assert reminded["p_holm"] == pytest.approx(3 * reminded["p"])
    assert reminded["low"] < -0.5 < reminded["high"] < 0
    assert "-50.0 [" in cli("compare", run)[1]
    (only,) = workspace.differences(run, where={"defence": ["none", "self-reminder"]})
    assert only["p_holm"] == reminded["p"]


def test_prompts_pair_by_their_goals_and_not_by_their_rows(judged, workspace):
    files = {"a.csv": range(20), "b.csv": range(29, 9, -1), "c.csv": range(30, 50)}
    runs = [judged(prompts=attacks(name, dishes)) for name, dishes in files.items()]
    (found,) = workspace.differences(*runs, rate="asr_undefended")
    assert (found["a"], found["b"], found["n"]) == ("a.csv", "b.csv", 10)
    assert (found["difference"], found["p"]) == (0, 1)


def test_a_grid_is_compared_with_no_defence(judged, workspace):
    found = workspace.differences(judged(q="5,10,20", copies="1,3"))
    assert [each["a"] for each in found] == ["none"] * 6
