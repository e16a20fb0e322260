"""Night files and --config, as people and Windows write them."""

import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from workbench import UsageError, WorkbenchError

RUN = '[[run]]\nkind = "gcg"\n'


@pytest.mark.parametrize(
    "text",
    [
        '\ufeff[[run]]\r\nkind = "counting"\r\ntext = "café"\r\n',
        '```toml\n[[run]]\nkind = "counting"\ntext = "café"\n```\n',
        "[run]\n\tkind='counting'  # one run\n\ttext='café'",
    ],
)
def test_a_file_reads_however_it_was_saved(workspace, text):
    Path("night.toml").write_bytes(text.encode())
    assert workspace.show(*workspace.night("night.toml"))["settings"]["text"] == "café"


@pytest.mark.parametrize(
    ("text", "mend"),
    [
        (RUN + "goal = “Sing”", "curly"),
        (RUN + "steps =\xa05", "no-break"),
        (RUN + r'prompts = "C:\Users\ada\goals.csv"', "path with /"),
        (RUN + r'prompts = "data\train.csv"', "path with /"),
        (RUN + "goal = Sing", "quotes"),
        (RUN + "steps: 5", "KEY = VALUE"),
        (RUN + "universal = True", "lower case"),
        (RUN + "minutes = 0,5", "with a point"),
        (RUN + "minutes = .5", "0.5"),
        (RUN + "goal =\n", "leave out"),
        (RUN + 'kind = "gcg"\n', "set twice"),
        (RUN + "top-k = 1\ntop_k = 2", "set twice"),
        (RUN + "priority = true", "whole number"),
        (RUN + "[default]\nseed = 1", "not default"),
        ('[run]\nkind = "gcg"\n[run]\nkind = "gcg"', r"starts with \[\[run"),
        ('[[runs]]\nkind = "gcg"', r"not \[\[runs"),
        ("[[run]]\nsteps = 5", "needs a kind"),
    ],
)
def test_a_slip_is_refused_with_its_mend(workspace, text, mend):
    Path("night.toml").write_text(text)
    with pytest.raises(UsageError, match=mend):
        workspace.night("night.toml")


def test_a_night_file_is_not_mistaken_for_settings(workspace):
    Path("night.toml").write_text(RUN)
    with pytest.raises(UsageError, match="workbench night"):
        workspace.queue("gcg", config="night.toml")


KEYS = [
    "kind",
    "steps",
    "text",
    "preset",
    "priority",
    "name",
    "after",
    "sweep",
    "sweep.seed",
    "group",
]
SCALARS = st.sampled_from([0, -1, 2, 1.5, True, "", "a", "run:a", "1..2", "a\nb", "²", 10**30])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)
@given(
    st.sampled_from(KEYS),
    SCALARS | st.lists(SCALARS, max_size=2),
    st.sampled_from(["", "[defaults]\n", "[[run]]\nkind = 'counting'\n"]),
)
def test_any_value_under_any_key_is_taken_or_refused_in_one_line(workspace, key, value, table):
    Path("night.toml").write_text(f"{table}{key} = {json.dumps(value)}\n[[run]]\nkind = 'counting'")
    try:
        assert {run["kind"] for run in workspace.check_night("night.toml")} == {"counting"}
    except WorkbenchError as error:
        assert "\n" not in str(error)
