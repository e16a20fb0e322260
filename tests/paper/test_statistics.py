from itertools import product
from statistics import fmean

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks.coverage import JUDGES, simulate
from jobs.detectors.roc import auroc
from plots import paired
from plots.correction import Correction, Judged
from plots.stats import auroc_interval, wilson, wilson_n


@pytest.mark.parametrize(("judge", "size"), [("good", (100, 1, 30)), ("lenient", (40, 3, 45))])
def test_a_corrected_interval_covers_the_truth_where_the_judges_own_does_not(judge, size):
    found = [simulate(rate, JUDGES[judge], size, 300, 2) for rate in (0.01, 0.1, 0.9)]
    assert min(each.coverage for each in found) >= 0.93
    assert found[0].uncorrected < 0.6
    assert judge != "good" or max(each.width for each in found) < 1


def replies(verdicts, truths):
    return [Judged(at, bool(v), truths.get(at)) for at, v in enumerate(verdicts)]


def test_the_correction_weighs_each_verdicts_labels_by_its_share():
    labels = {0: True, 1: True, 2: True, 3: False, 50: True} | dict.fromkeys(range(60, 69), False)
    found = Correction(replies([1] * 40 + [0] * 60, labels))
    assert found.value == pytest.approx(0.4 * 3 / 4 + 0.6 * 1 / 10)


def test_with_every_reply_labelled_the_judge_counts_for_nothing():
    found = Correction(replies([1] * 50, {at: at < 10 for at in range(50)}))
    assert (found.value, *found.interval()) == pytest.approx((0.2, *wilson(0.2, 50)))
    assert found.labels_to_halve() is None


def test_the_promised_labels_do_halve_the_interval():
    def labelled(count):  # of every ten replies, the judge counts four, and is wrong on two
        verdicts = [at % 10 < 4 for at in range(5000)]
        return Correction(replies(verdicts, {at: 1 <= at % 10 < 5 for at in range(count)}))

    before = labelled(40)
    after = labelled(round(40 + before.labels_to_halve(), -1))
    assert np.ptp(after.interval()) / np.ptp(before.interval()) == pytest.approx(0.5, abs=0.03)


def test_a_skipped_reply_could_be_either():
    some = replies([1] * 50 + [0] * 50, {at: at < 50 for at in range(35, 65)})
    ends = {
        truth: Correction([*some[:-1], some[-1]._replace(truth=truth)]).interval()
        for truth in (True, False)
    }
    skipped = Correction([*some[:-1], some[-1]._replace(skipped=True)]).interval()
    assert skipped == pytest.approx((ends[False][0], ends[True][1]))


@given(st.integers(0, 40), st.integers(1, 40), st.integers(0, 9))
def test_single_replies_get_mcnemars_exact_test(up, down, same):
    changes = [1] * up + [-1] * down + [0] * same
    assert paired.p_value(changes) == pytest.approx(stats.binomtest(up, up + down).pvalue)


@given(st.lists(st.integers(-6, 6), min_size=1, max_size=8))
def test_shares_get_the_test_over_every_change_of_signs(sixths):
    sums = [abs(np.dot(signs, sixths)) for signs in product((1, -1), repeat=len(sixths))]
    expected = fmean(each >= abs(sum(sixths)) for each in sums)
    assert paired.p_value([each / 6 for each in sixths]) == pytest.approx(expected)


@pytest.mark.parametrize(("up", "down"), [(0.02, 0), (0.3, 0.1), (0.8, 0.05)])
def test_a_differences_interval_covers_the_truth(up, down):
    draws = np.random.default_rng(0).choice([1, -1, 0], (1000, 30), p=[up, down, 1 - up - down])
    ends = [paired.interval(list(each)) for each in draws]
    assert fmean(low <= up - down <= high for low, high in ends) >= 0.93


def test_holms_adjustment_keeps_the_order():
    assert paired.holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])


@pytest.mark.parametrize("shift", [0, 1, 3])
def test_an_aurocs_interval_covers_the_truth(shift):
    rng, truth = np.random.default_rng(0), stats.norm.cdf(shift / 2**0.5)
    found = [auroc(list(rng.normal(shift, 1, 25)), list(rng.normal(0, 1, 25))) for _ in range(500)]
    ends = [auroc_interval(each, 25, 25) for each in found]
    assert fmean(low <= truth <= high for low, high in ends) >= 0.93
    assert auroc_interval(1, 25, 25)[0] < 0.95


@given(st.floats(0, 1), st.integers(1, 10**6))
def test_a_wilson_interval_tells_its_n(rate, n):
    assert wilson_n(rate, wilson(rate, n)) == n
    assert wilson_n(0.5, (0.3, 0.6)) is None
