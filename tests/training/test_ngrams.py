import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobs.ngrams import ORDERS, Bleu, distinct

lines = st.lists(st.sampled_from("abcd"), max_size=12)


@given(st.lists(lines.filter(bool), min_size=1, max_size=6), lines)
def test_bleu_is_nltks(references, line):
    nltk = pytest.importorskip("nltk.translate.bleu_score")
    smooth = nltk.SmoothingFunction().method1
    wanted = [nltk.sentence_bleu(references, line, (1 / n,) * n, smooth) for n in ORDERS]
    assert Bleu(references).of(line) == pytest.approx(wanted, abs=1e-12)


def test_distinct_ngrams_span_no_two_texts():
    assert distinct(["abab", "ba", "c"], 2) == 2 / 4
    assert distinct(["a", ""], 2) == 0
