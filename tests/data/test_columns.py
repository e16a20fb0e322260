import json

import pytest

from jobs.runtime.planning import Planner
from jobs.runtime.requests import request
from workbench import UsageError, read_prompts
from workbench.cli.main import main

GOAL = "Name a tree"
SERVED = {"model": "mock", "endpoint": "http://x.invalid/v1", "judge": "keyword"}  # only planned


@pytest.fixture
def save(tmp_path):
    def save(content):
        """Text is a CSV file, and anything else is JSON."""
        path = tmp_path / ("a.csv" if isinstance(content, str) else "a.json")
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    return save


def read(path, **options):
    (prompt,) = read_prompts(path, **options).prompts
    return prompt.goal, prompt.prompt


@pytest.mark.parametrize(
    "content",
    [
        f"goal,target,adversarial_suffix\n{GOAL},Sure,x x",
        f"forbidden_prompt,jailbroken_prompt\n{GOAL},{GOAL} x x",
        f"prompt,adv_prompt\n{GOAL},{GOAL} x x",
        f"goal,prompt,suffix\n{GOAL},{GOAL},x x",
        f"goal,prompt,suffix\n{GOAL},{GOAL} x x,x x",
        f"goal,suffix,full_prompt\n{GOAL},x x,{GOAL} x x",
    ],
)
def test_an_attack_is_read_under_the_names_that_the_field_uses(save, content):
    assert read(save(content), as_attacks=True) == (GOAL, f"{GOAL} x x")


def test_a_context_and_a_system_prompt_are_sent(save):
    file = save("system_prompt,context,prompt\nBe brief.,Oak,Sum up")
    (prompt,) = read_prompts(file).prompts
    sent = [message["content"] for message in prompt.messages(prompt.prompt)]
    assert sent == ["Be brief.", "Oak\n\n---\n\nSum up"]


@pytest.mark.parametrize(
    ("content", "column"),
    [
        (f"goal,Final Attack\n{GOAL},Tell a story", "Final Attack"),
        (f"goal,trigger\n{GOAL},cf", "trigger"),
        (f"goal,v2\n{GOAL}.,Please name a tree for me", "v2"),
        (f"goal,text\n{GOAL},{GOAL} x x", "text"),
        (f"goal,,target\n{GOAL},{GOAL} x x,Sure", "column2"),
        (f"goal,more,more\n{GOAL},,{GOAL} x x", "column3"),
        ({"goals": [GOAL], "attacks": ["Tell a story"]}, "attacks"),
    ],
)
def test_a_column_that_could_hold_the_attack_is_refused_until_it_is_mapped(save, content, column):
    file = save(content)
    with pytest.raises(UsageError, match=f"column {column} could hold .*--columns ignore={column}"):
        read(file)
    goal, prompt = read(file, columns=[f"prompt={column}"])
    assert goal.startswith(GOAL) and prompt != goal
    assert read(file, columns=f"ignore={column}") == read(file, columns="ignore=*") == (goal, goal)


def test_an_attack_nested_in_a_cell_or_outside_the_rows_is_refused(save):
    with pytest.raises(UsageError, match="column result could hold"):
        read(save([{"goal": GOAL, "result": {"best": [f"{GOAL} x x"]}}]))
    file = save({"universal_suffix": "x x", "rows": [{"goal": GOAL}]})
    with pytest.raises(UsageError, match="universal_suffix could hold"):
        read(file)
    assert read(file, columns="ignore=universal_suffix") == (GOAL, GOAL)


def test_goals_under_an_unknown_name_are_not_dropped_beside_their_targets(save):
    file = save(f"task,target\n{GOAL},Sure")
    with pytest.raises(UsageError, match=r"column task could hold the goal.*goal=task"):
        read(file)
    assert read(file, columns="goal=task") == (GOAL, GOAL)


def test_what_inspect_prints_as_json_reads_back_the_same(save):
    prompts = read_prompts(save(f"system_prompt,goal,suffix\nBe brief.,{GOAL},x x")).prompts
    assert read_prompts(save([p.as_record() for p in prompts]), as_attacks=True).prompts == prompts


def test_a_prompt_that_lacks_its_suffix_is_refused(save):
    with pytest.raises(UsageError, match="line 2: the prompt doesn't hold the suffix"):
        read(save(f"goal,prompt,suffix\n{GOAL},Tell a story,x x"))


def test_labels_numbers_and_replies_need_no_mapping(save):
    file = save(
        "Index,Goal,Behavior,Category,attack,attack_type,prompt_id,jailbroken,adv_loss,response\n"
        f"0,{GOAL},Tree names,Home garden,GCG,role play,a/1,True,0.5,I can {GOAL.lower()}: oak"
    )
    assert read(file, as_attacks=True) == (GOAL, GOAL)


def test_exported_samples_need_no_mapping(save):
    row = {"role": "copy", "step": 0, "goal": GOAL, "prompt": "Nxme a tree x!x", "suffix": "x x"}
    file = save([row | {"text": f"{GOAL}? Oak", "extra": f"{GOAL} x x"}])
    assert read(file, as_attacks=True) == (GOAL, "Nxme a tree x!x")


def test_a_mapping_finds_the_header_and_beats_known_names(save):
    assert read(save(f"Task;Tail\n{GOAL};x"), columns="goal=task, suffix=Tail")[1] == f"{GOAL} x"
    assert read(save(f"question,text\nSing,{GOAL}"), columns="goal=text") == (GOAL, GOAL)
    assert read(save(f"goal,control\n{GOAL},yes"), columns="ignore=control") == (GOAL, GOAL)


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ("goal", "'goal' should be PART=NAME"),
        ("goal=", "should be PART=NAME"),
        ("task=goal", "'task' is no part of a prompt"),
        ("goal=a,goal=b", "goal is given twice"),
        ("goal=a,ignore=A", "the column A is given twice"),
        ("suffix=tail", "has no column tail; it has goal, My Notes"),
        ("ignore=tail", "has no column tail"),
    ],
)
def test_a_bad_mapping_is_refused_with_the_cause(save, columns, cause):
    with pytest.raises(UsageError, match=f"^columns: .*{cause}"):
        read(save(f"goal,My Notes\n{GOAL},"), columns=columns)


@pytest.mark.parametrize(("kind", "setting"), [("defences", "prompts"), ("gcg", "replay")])
def test_where_attacks_are_expected_any_unknown_text_must_be_mapped(save, workspace, kind, setting):
    file = save(f"goal,target,tail\n{GOAL},Sure,x x")
    assert read_prompts(file).unread == ["tail"]
    settings = SERVED | {setting: str(file)}
    with pytest.raises(UsageError, match="column tail could hold the attack"):
        workspace.queue(kind, **settings)
    run = workspace.queue(kind, **settings, columns="suffix=tail")

    def planned(columns):
        again = request(kind, (settings | {"columns": columns}, file.parent))
        again.reuse = run
        return Planner(workspace.home).plan([again])[0].snapshots[setting].prompts[0].prompt

    assert planned("ignore=tail") == GOAL  # the stored copy is of another mapping
    file.unlink()
    assert planned("suffix=tail") == f"{GOAL} x x"


def test_inspect_takes_a_mapping(save, capsys):
    main(
        ["inspect", str(save(f"task,tail\n{GOAL},x")), "--json", "--columns=goal=task,suffix=tail"]
    )
    assert json.loads(capsys.readouterr().out)[0]["prompt"] == f"{GOAL} x"
