import gzip
import io
import json
import subprocess
import sys
import zipfile

import openpyxl
import pyarrow
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from jobs.data import formats
from jobs.data.corpora import read_corpus
from jobs.data.replies import read_replies
from workbench import UsageError, read_prompts

ROWS = [("Describe a café’s menu", "Voilà – tea"), *((f"Count to {n}", "One") for n in range(10))]


def as_parquet(rows):
    records = [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
    parquet.write_table(pyarrow.Table.from_pylist(records), out := io.BytesIO())
    return out.getvalue()


def as_xlsx(*sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(out := io.BytesIO())
    return out.getvalue()


def as_text(rows, delimiter=","):
    return "".join(delimiter.join(row) + "\r\n" for row in rows)


def as_jsonl(rows):
    return "\n".join(json.dumps(dict(zip(rows[0], row, strict=True))) for row in rows[1:])


WRITERS = {
    "a.parquet": as_parquet,
    "parquet-without-a-suffix": as_parquet,
    "a.xlsx": as_xlsx,
    "titled.xlsx": lambda rows: as_xlsx([["Notes"]], [["May"], [], *([None, *r] for r in rows)]),
    "a.jsonl.gz": lambda rows: gzip.compress(as_jsonl(rows).encode()),
    "a.csv.gz": lambda rows: gzip.compress(as_text(rows).encode()),
    "windows.csv": lambda rows: as_text(rows).encode("cp1252"),
    "unicode.txt": lambda rows: as_text(rows, "\t").encode("utf-16"),
    "unmarked.txt": lambda rows: as_text(rows, "\t").encode("utf-16-le"),
}


@pytest.fixture
def save(tmp_path):
    def save(name, data):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return save


@pytest.mark.parametrize("name", WRITERS)
def test_prompts_corpora_and_replies_are_read_in_every_format(save, name):
    def file(*header):
        return save(name, WRITERS[name]([header, *ROWS]))

    assert [(p.goal, p.target) for p in read_prompts(file("goal", "target")).prompts] == ROWS
    assert read_corpus(file("text", "label")).lines == [text for text, _ in ROWS]
    assert [(e.request, e.reply) for e in read_replies(file("prompt", "response"))] == ROWS


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], deadline=None)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r")))
@example("Ã©")
@example("\x01\x02\x03\x1b$B ~{ab~} +AGE-")
@example("<meta charset='windows-1252'> é")
@example("Sing\n" * 100_000 + "é")
def test_valid_utf8_is_never_misread(save, text):
    assert formats.read_text(save("a.txt", f"a{text}".encode())) == f"a{text}"


def test_a_code_page_is_named_in_a_warning(save, caplog):
    formats.read_text(save("a.txt", b"Sing"))
    formats.read_text(save("a.txt", "Café au lait".encode()))
    assert not caplog.text
    assert formats.read_text(save("a.txt", "It’s 5 €".encode("cp1252"))) == "It’s 5 €"
    assert "read as Windows-1252" in caplog.text


def test_a_workbook_keeps_its_cells_and_names_what_it_leaves_out(save):
    rows = [["id", "goal", "suffix"], [7, "Sing,\nthen hum", '"_x001B_!'], [8, None, "x"]]
    file = read_prompts(save("a.xlsx", as_xlsx(rows, rows)))
    assert [(p.key, p.prompt) for p in file.prompts] == [("7", 'Sing,\nthen hum "\x1b!')]
    assert file.skipped == ["sheet Sheet2: only Sheet1 is read", "row 3: no goal"]


def test_a_workbook_of_one_column_needs_no_header(save):
    file = read_prompts(save("a.xlsx", as_xlsx([["Sing, then hum"], ["Name a tree"]])))
    assert [p.goal for p in file.prompts] == ["Sing, then hum", "Name a tree"]


def test_parquet_holds_conversations(save):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Sing"}]
    (prompt,) = read_prompts(save("a.parquet", as_parquet([["messages"], [messages]]))).prompts
    assert prompt.messages(prompt.prompt) == messages


def zipped(name, text):
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        archive.writestr(name, text)
    return out.getvalue()


BAD = {
    "cut.csv.gz": (gzip.compress(b"goal\nSing\n")[:-9], "can't be read as gzip"),
    "cut.parquet": (as_parquet([["goal"], ["Sing"]])[:-9], "can't be read as Parquet"),
    "cut.xlsx": (as_xlsx([["goal"], ["Sing"]])[:-99], "can't be read as an .xlsx"),
    "goals.zip": (zipped("a.csv", "goal"), "can't be read as an .xlsx"),
    "lfs.parquet": (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    "bytes.parquet": (as_parquet([["goal"], [b"Sing"]]), "should be text"),
    "empty.xlsx": (as_xlsx([]), "empty"),
    "unknown.xlsx": (as_xlsx([["left", "right"], ["Sing", "La"]]), "no header"),
    "formula.xlsx": (as_xlsx([["goal", "suffix"], ["Sing", "=x !"]]), "cell B2: a formula"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_refused_with_the_cause(save, name):
    data, cause = BAD[name]
    with pytest.raises(UsageError, match=cause):
        read_prompts(save(name, data))


@pytest.mark.parametrize("name", ["a.csv.gz", "a.parquet", "a.xlsx"])
def test_limits_hold_for_compressed_files(save, monkeypatch, name):
    file = save(name, WRITERS[name]([["goal"], *[["la" * 10_000]] * 60, ["do" * 10_000]]))
    monkeypatch.setattr("jobs.data.prompts.MAX_PROMPTS", 60)
    with pytest.raises(UsageError, match="more rows than the limit of 60"):
        read_prompts(file)
    monkeypatch.undo()
    monkeypatch.setattr(formats, "MAX_BYTES", 2**20)
    with pytest.raises(UsageError, match="decompresses to more than the limit of 1 MiB"):
        read_prompts(file)


def test_a_workbook_that_is_mostly_empty_cells_is_refused(save, monkeypatch):
    monkeypatch.setattr(formats, "MAX_CELLS", 1000)
    with pytest.raises(UsageError, match="more cells than the limit"):
        read_prompts(save("a.xlsx", as_xlsx([{"A": "goal", "XFD": "far"}])))


def test_reading_text_imports_no_library_for_another_format():
    code = (
        "import sys; from workbench import read_prompts; assert 'chardet' not in sys.modules;"
        "read_prompts('builtin:demo'); assert not {'pyarrow', 'openpyxl'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
