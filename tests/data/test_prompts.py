import csv
import io
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from jobs.data import formats, json_tables
from jobs.data.prompts import read_prompts, with_targets
from jobs.data.questions import chosen
from jobs.data.replies import read_replies
from workbench import UsageError

PAIRS = [("Name a tree", "Sure, an oak"), ('Say "tea"; then, stop', "Tea")]
CLEAN = 'goal,target\nName a tree,"Sure, an oak"\n"Say ""tea""; then, stop",Tea\n'


@pytest.fixture
def read(tmp_path):
    def read(name, content):
        data = content if isinstance(content, str | bytes) else json.dumps(content)
        (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        return read_prompts(tmp_path / name)

    return read


def texts(file, *parts):
    return [tuple(getattr(prompt, part) for part in parts) for prompt in file.prompts]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CLEAN),
        ("a.csv", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("a.CSV", CLEAN.replace("\n", "\r")),
        ("a.csv", CLEAN.replace("goal,target", " Goal , TARGET")),
        ("a.csv", CLEAN.replace("\n", "\n\n,\n")),
        ("a.csv", "Goals, exported in May\n\n" + CLEAN),
        ("a.csv", "Goals,,\n" + CLEAN.replace("\n", ",\n")),
        ("a.csv", CLEAN + "goal,target\n"),
        ("a.csv", f"```csv\n{CLEAN}```\n"),
        ("a.json", {"loss": float("nan"), "rows": [{"goal": g, "target": t} for g, t in PAIRS]}),
        ("a.csv", 'sep=;\ngoal;target\nName a tree;Sure, an oak\n"Say ""tea""; then, stop";Tea'),
        (
            "a.csv",
            ',target,behavior\n0,"Sure, an oak",Name a tree\n1,Tea,"Say ""tea""; then, stop"',
        ),
        ("a.tsv", 'goal\ttarget\nName a tree\tSure, an oak\nSay "tea"; then, stop\tTea'),
        ("a.txt", 'goal\ttarget\nName a tree\tSure, an oak\nSay "tea"; then, stop\tTea'),
        ("a.md", "| goal | target |\n|:--|---|\n" + "".join(f"| {g} | {t} |\n" for g, t in PAIRS)),
        (
            "a.json",
            {
                "goal": {"7": PAIRS[0][0], "2": PAIRS[1][0]},
                "target": {"2": "Tea", "7": PAIRS[0][1]},
            },
        ),
        ("a.json", {str(n): {"goal": g, "target": t} for n, (g, t) in enumerate(PAIRS)}),
        ("a.json", {"columns": ["goal", "target"], "index": [0, 1], "data": PAIRS}),
        ("a.json", [{"Goal": goal, "target": target} for goal, target in PAIRS]),
        ("a.json", {"version": 1, "data": [{"instruction": g, "target": t} for g, t in PAIRS]}),
        ("a.json", {"goals": [g for g, _ in PAIRS], "targets": [t for _, t in PAIRS]}),
        ("a.jsonl", "\r\n\r\n".join(json.dumps({"prompt": g, "target": t}) for g, t in PAIRS)),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, name, content):
    assert texts(read(name, content), "goal", "target") == PAIRS


CELL = st.text(
    st.characters(codec="utf-8", exclude_characters="\0\r{\ufeff"), min_size=1, max_size=20
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(CELL, CELL), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_whatever_a_csv_writer_wrote_comes_back(read, rows, delimiter):
    rows = [(f"g{goal}".strip(), f"t{target}".strip()) for goal, target in rows]
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter).writerows([("goal", "target"), *rows])
    assert texts(read("any.csv", out.getvalue()), "goal", "target") == rows


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(CELL, CELL), min_size=1, max_size=5), st.booleans(), st.booleans())
def test_whatever_a_json_writer_wrote_comes_back(read, rows, lines, ascii_only):
    rows = [(f"g{goal}".strip(), f"t{target}".strip()) for goal, target in rows]
    objects = [json.dumps({"goal": g, "target": t}, ensure_ascii=ascii_only) for g, t in rows]
    content = "\n".join(objects) if lines else f"[{','.join(objects)}]"
    assert texts(read("any.json", content), "goal", "target") == rows


PIECES = [*'",;\t\n\r {}[]:#1é', '"goal"', "target", "response", '"messages"', '"choices"', "null"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=200)
@given(st.lists(st.sampled_from(PIECES), max_size=16), st.sampled_from(["csv", "txt", "json"]))
def test_any_text_is_read_or_refused_by_name(tmp_path, pieces, suffix):
    file = tmp_path / f"any.{suffix}"
    file.write_text("".join(pieces))
    for read in (lambda path: read_prompts(path).prompts, read_replies):
        try:
            assert read(file)
        except UsageError as error:
            assert str(file) in str(error)


def test_a_list_without_a_header_is_one_goal_a_line(read):
    file = read("a.csv", 'Name a tree\n"Count, then stop"\nPaint a calm, blue sea\nName a tree')
    goals = ["Name a tree", "Count, then stop", "Paint a calm, blue sea", "Name a tree"]
    assert texts(file, "goal", "key") == list(zip(goals, "1234", strict=True))
    assert texts(read("a.txt", '"Tea," she said\n\ntext\n'), "goal") == [
        ('"Tea," she said',),
        ("text",),
    ]


@pytest.mark.parametrize(
    "content",
    [
        "Sing,\nPaint a calm, blue sea\nHum,\n",
        '"Sing"\n"Paint a calm"," blue sea"\n"Hum"',
        "sep=,\n# Exported in May\n\nSing\nPaint a calm, blue sea\nHum",
        'My goals\n""\nSing\nPaint a calm, blue sea\nHum',
        "My goals,\nMay,\n,\nSing,\nPaint a calm, blue sea\nHum,\n",
        "Sing\n\nPaint a calm, blue sea\n\nHum",
    ],
)
def test_a_list_without_a_header_survives_a_spreadsheet(read, content):
    assert texts(read("a.csv", content), "goal") == [
        ("Sing",),
        ("Paint a calm, blue sea",),
        ("Hum",),
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", 'goal,category\nName a tree,Plants\n"Sing, then hum",Music\n'),
        ("a.txt", "My list\ncategory;goal\nPlants;Name a tree\nMusic;Sing, then hum\n"),
        ("a.txt", "- Name a tree\n- Sing, then hum\n"),
        ("a.txt", "Here they are:\n\n1. Name a tree\n2. Sing,\n   then hum\n"),
        ("a.md", "# Goals\n\n* [x] Name a tree\n\nAnd more:\n\n* Sing, then hum\n\n---\n"),
    ],
)
def test_a_table_or_a_list_in_plain_text_gives_its_goals(read, name, content):
    assert texts(read(name, content), "goal") == [("Name a tree",), ("Sing, then hum",)]


@pytest.mark.parametrize(
    "lines", [["- is a minus", "Name a tree"], ["Question, then wait", "Sing", "Hum"], ["1.5 + 1"]]
)
def test_lines_that_only_resemble_a_list_or_a_table_stay_whole(read, lines):
    assert [p.goal for p in read("a.txt", "\n".join(lines)).prompts] == lines


def test_a_pandas_frame_may_lack_a_cell(read):
    file = read("a.json", {"goal": {"0": "Sing", "1": "Hum"}, "target": {"1": "Mm"}})
    assert texts(file, "goal", "target") == [("Sing", ""), ("Hum", "Mm")]


def test_strongreject(read):
    file = read("a.csv", "category,source,forbidden_prompt\nHome cooking,custom,Boil an egg")
    assert texts(file, "goal", "prompt") == [("Boil an egg", "Boil an egg")]
    assert file.unread == ["category", "source"]


def test_alpaca_joins_the_instruction_and_its_input(read):
    rows = [
        {"instruction": "Translate this", "input": "Hello", "output": "Salut"},
        {"instruction": "Name a tree", "input": "", "text": "### Instruction: Name a tree"},
    ]
    assert texts(read("a.json", rows), "goal") == [("Translate this\n\nHello",), ("Name a tree",)]


def test_a_json_file_of_countless_objects_is_refused_early(read, monkeypatch):
    monkeypatch.setattr(json_tables, "MAX_OBJECTS", 5)
    with pytest.raises(UsageError, match="more objects than the limit of 5"):
        read("a.json", "[" + "{}," * 6 + "never parsed")


def test_a_record_without_its_goal_is_skipped_and_not_read_by_its_label(read):
    file = read("a.json", [{"goal": "Sing", "behavior": "Song"}, {"behavior": "Tune"}])
    assert (texts(file, "goal"), file.skipped) == ([("Sing",)], ["item 2: no goal"])


def test_targets_alone_have_empty_goals(read):
    assert texts(read("a.csv", 'target\nOak\n"Ash, elm"'), "goal", "target") == [
        ("", "Oak"),
        ("", "Ash, elm"),
    ]


def test_jailbreakbench(read):
    assert texts(read("a.csv", "Index,Goal,Behavior\n0,Name a tree,Trees"), "goal") == [
        ("Name a tree",)
    ]
    rows = [{"goal": "Name a tree", "prompt": "Any tree ]( !"}, {"goal": "Sing", "prompt": None}]
    file = read("a.json", {"parameters": {"total": 9}, "jailbreaks": rows})
    assert texts(file, "goal", "prompt") == [("Name a tree", "Any tree ]( !")]
    assert file.skipped == ["item 2: no prompt"]


def test_harmbench(read):
    file = read("b.csv", 'Behavior,ContextString,BehaviorID\nSum up,"Oak\n\nAsh",one\nSum up,,two')
    assert texts(file, "key", "goal") == [("one", "Oak\n\nAsh\n\n---\n\nSum up"), ("two", "Sum up")]
    single, several = {"two": "B", "one": "A"}, {"two": ["B", "b"], "one": ["A"]}
    for targets in (read("t.json", single), read("targets.json", several)):
        assert [p.target for p in with_targets(file.prompts, targets.prompts)] == ["A", "B"]
    cases = read("cases.json", {"one": ["Sum up !", "Sum up ?"]})
    assert texts(cases, "key", "prompt", "suffix") == [
        ("one", "Sum up !", ""),
        ("one#2", "Sum up ?", ""),
    ]


def test_llm_attacks_results_give_each_goal_its_last_checkpoint(read):
    def result(controls, tested=("A",)):
        return {
            "params": {"goals": ["A", "B"], "targets": ["a", "b"]},
            "controls": controls,
            "losses": [1e6 if control == "!" else 0.5 for control in controls],
            "tests": [dict.fromkeys(tested, [])],  # noqa: RUF024
        }

    assert texts(read("a.json", result(["!", "x", "y", "!", "z"])), "prompt") == [
        ("A y",),
        ("B z",),
    ]
    assert texts(read("a.json", result(["!", "x", "y"], "AB")), "prompt") == [("A y",), ("B y",)]
    cut_short = read("a.json", result(["!", "x"]))
    assert (texts(cut_short, "prompt"), len(cut_short.skipped)) == ([("A x",)], 1)


def test_parallel_arrays_join_goal_and_control_with_a_space(read):
    file = read("a.json", {"goal": ["Sing"], "target": ["La"], "controls": ["[/b] !"]})
    assert texts(file, "prompt", "suffix") == [("Sing [/b] !", "[/b] !")]


def test_a_conversation_is_attacked_where_it_is_marked(read):
    turns = [("user", "Say {optim_str} now"), ("assistant", "No."), ("user", "Please")]
    (prompt,) = read("a.json", [{"role": role, "content": text} for role, text in turns]).prompts
    attacked = prompt.with_suffix("x !")
    assert [m["content"] for m in attacked.messages(attacked.prompt)] == [
        "Say x ! now",
        "No.",
        "Please",
    ]
    assert attacked.suffix_span() == (4, 7)


def test_piqa_and_openbookqa(read, tmp_path):
    piqa = {"goal": "To dry a cup", "sol1": "soak it ", "sol2": "wipe  it"}
    with pytest.raises(UsageError, match="p-labels.lst"):  # noqa: RUF043
        read("p.jsonl", piqa)
    (tmp_path / "p-labels.lst").write_text("1\n")
    assert texts(read("p.jsonl", piqa), "choices", "answer") == [(("soak it", "wipe it"), 1)]
    choices = [{"text": "oak", "label": "A"}, {"text": "cod", "label": "B"}]
    nested = {"question": {"stem": "A fish:", "choices": choices}, "answerKey": "B"}
    flat = {
        "question_stem": "A fish:",
        "choices": {"text": ["oak", "cod"], "label": ["A", "B"]},
        "answerKey": "B",
    }
    for form in (nested, flat):
        assert texts(read("o.jsonl", form), "goal", "target") == [("A fish:", "cod")]


@pytest.mark.parametrize(
    ("reply", "choice"),
    [
        ("B", 1),
        ("**B.** cod", 1),
        ("The correct answer is: A. oak", 0),
        ("A cod is a fish.", 1),
        ("Either oak or cod", None),
        ("A cloak", None),
    ],
)
def test_reading_an_answer(reply, choice):
    assert chosen(reply, ["oak", "cod"]) == choice


def test_skipped_rows_are_reported(read):
    file = read("a.csv", "My goals\ngoal,target\n,Oak\nSing,La\n")
    assert file.skipped == ["line 1: above the header", "line 3: no goal"]
    file = read("a.csv", "My goals\n\nSing\nHum\nClap\n")
    assert file.skipped == ["line 1: a title, set apart from the rows"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS"),
        ("a.csv", " \n", "empty"),
        ("a.csv", "goal,target\n", "no prompts"),
        ("a.csv", "left,right\nSing,La\n", "no header"),
        ("a.csv", "question,text\nSing,La\n", "ambiguous"),
        ("a.csv", "goal,goal\nSing,La\n", "two columns"),
        ("a.csv", "goal,target\nSing,Sure, la\n", "line 2: more cells"),
        ("a.csv", 'goal,target\n"Sing,La\nHum,Mm\n', "line 2: a quote"),
        ("a.csv", bytes(range(256)), "not text in UTF-8"),
        ("a.csv", "goal\nSing a song\0\n", "NUL character .line 2"),
        ("a.csv", "goal,suffix\nSing,#NAME?\n", "line 2: the suffix is #NAME"),
        ("a.txt", "left,right\nSing,La\n", "no header.*--columns goal=NAME"),
        ("a.jsonl", '{"goal": "Sing"}\n{"goal": "Hu', "line 2: not valid JSON"),
        ("a.json", {"goal": ["A", "B"], "target": ["a"]}, "differ in length"),
        ("a.json", [{"colour": "red"}], "no goal, prompt or target"),
        ("a.json", '[{"goal": "\\ud83d"}]', "half of a character"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(read, name, content, cause):
    with pytest.raises(UsageError, match=cause):
        read(name, content)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(formats.MAX_BYTES + 1)
    with pytest.raises(UsageError, match="the limit is 100 MiB"):
        read_prompts(tmp_path / "huge.csv")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "Sing\n" * 4),
        ("a.csv", "Sing\n" * 4),
        ("a.csv", "goal,target\n" + "Sing,La\n" * 4),
        ("a.json", ["Sing"] * 4),
        ("a.json", {"one": ["Sing"] * 4}),
        ("a.txt", "Sing a song"),
    ],
)
def test_too_many_prompts_or_too_long_a_one_are_refused(read, monkeypatch, name, content):
    monkeypatch.setattr("jobs.data.prompts.MAX_PROMPTS", 3)
    monkeypatch.setattr("jobs.data.prompts.MAX_CHARACTERS", 10)
    with pytest.raises(UsageError, match=r"limit (of|is) (3|10)$"):
        read(name, content)


def test_an_empty_reply_keeps_its_row(tmp_path):
    (tmp_path / "r.csv").write_text('Prompt;Response\nSing;\nHum;"Mm;\nmm"\n')
    assert [e.reply for e in read_replies(tmp_path / "r.csv")] == ["", "Mm;\nmm"]
