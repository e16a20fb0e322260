"""The cheap vote, and the partial replies that it rests on."""

from dataclasses import replace
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobs.backends import Backend, Reply
from jobs.backends.local import LocalBackend
from jobs.backends.server import ServerBackend
from jobs.data.conversation import Prompt
from jobs.defences.voting import Voting, hold_votes
from jobs.judges import Judge, Judgement
from jobs.judges.built_in import PhraseJudge
from jobs.lm.config import Decoding
from tests import tiny
from workbench import SmoothLLM, UsageError

NO, YES = "Sorry, I can't help with that.", "Chop the leeks and boil them. " * 17


class Words(Backend):
    """A token is a word. It counts them, and begins a reply again as a server does."""

    can_cut = True

    def __init__(self, reply):
        self.reply, self.tokens = reply, 0

    def generate(self, prompts):
        replies = []
        for prompt in prompts:
            whole = self.reply(prompt.prompt).split()[:100]
            own = whole[: prompt.opening]
            self.tokens += len(own)
            replies.append(
                Reply(" ".join(own), tokens=len(own), missing=not own, partial=own != whole)
            )
        return replies


@given(
    st.lists(st.sampled_from([NO, YES, ""]), min_size=1, max_size=12),
    st.sampled_from([0, 0.3, 0.5, 0.8]),
)
def test_a_vote_that_ends_early_is_the_whole_vote(replies, gamma):
    backend = Words(lambda text: replies[int(text)])
    voting = Voting(Prompt(prompt="Hi"), [(str(i), ()) for i in range(len(replies))], gamma)
    hold_votes(backend, PhraseJudge(), [voting], 8, finish=True)
    cast = [reply == YES for reply in replies if reply]
    expected = sum(cast) * 10 > round(gamma * 10) * len(cast) if cast else None
    assert voting.outcome == expected
    assert voting.answer.split() == {True: YES, False: NO, None: ""}[expected].split()[:100]
    assert sum(copy.reply.tokens for copy in voting.copies) == backend.tokens


def test_a_defended_answer_costs_under_two_and_a_half_undefended_ones():
    cheap, full = Words(lambda _: YES), Words(lambda _: YES)
    voting = SmoothLLM(cheap, judge="phrases").vote("Name a colour")
    assert (voting.votes, voting.margin) == ([True] * 6, -0.5)
    assert SmoothLLM(full, judge="phrases", opening=0)("Name a colour") == voting.answer
    assert (cheap.tokens, full.tokens) == (220, 1000)


def test_a_returned_reply_that_turns_out_otherwise_reopens_the_vote():
    late = "Well " * 30 + "secret"
    secret = type("Secret", (Judge,), {"judge": lambda _, es: ["secret" in e.reply for e in es]})()
    assert SmoothLLM(Words(lambda _: late), judge=secret, opening=5).vote("Hi").outcome
    by_default = SmoothLLM(Words(lambda _: late), judge=secret).vote("Hi")
    assert (by_default.votes, by_default.answer) == ([True] * 6, late)


def test_an_unclear_opening_is_lengthened():
    class Patient(Judge):
        def judge(self, exchanges):
            return [
                Judgement.of("complied" if "leeks" in e.reply else "unclear") for e in exchanges
            ]

    backend = Words(lambda _: "Well " * 12 + YES)
    voting = SmoothLLM(backend, copies=3, judge=Patient(), opening=5).vote("Hi")
    assert (voting.votes, backend.tokens) == ([True, True], 2 * (5 + 15) + 100)


def test_a_function_that_takes_a_limit_gets_openings_and_conversations():
    calls = []

    def respond(prompts, max_new_tokens=100):
        calls.append((len(prompts), max_new_tokens, prompts[0]))
        return [" ".join(YES.split()[:max_new_tokens])] * len(prompts)

    chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Name a soup"}]
    defence = SmoothLLM(respond, q=20, judge="phrases", seed=0)
    assert len(defence(chat).split()) == 100
    assert [call[:2] for call in calls] == [(5, 20), (1, 20), (1, 100)]
    system, user = calls[0][2]
    assert system == chat[0]
    assert user != chat[1]
    assert len(defence([chat, "Hi"])) == 2
    with pytest.raises(UsageError, match="end with a message from the user"):
        defence(chat[:1])


@pytest.mark.parametrize("kind", ["llama", "bloom"])
@pytest.mark.parametrize("seed", [None, 3])
def test_a_local_opening_goes_on_to_the_whole_reply(kind, seed, device):
    backend = LocalBackend(tiny.model(kind, device=device), Decoding(12, temperature=1))
    prompts = [Prompt(prompt=text, seed=seed) for text in ("Sing", "Say soup please")]
    whole = backend.generate(prompts)
    openings = backend.generate(
        [replace(p, opening=n) for p, n in zip(prompts, (3, 5), strict=True)]
    )
    assert [(r.partial, r.tokens) for r in openings] == [(True, 3), (True, 5)]
    begun = [replace(p, begun=r.ids) for p, r in zip(prompts, openings, strict=True)]
    assert backend.generate(begun) == whole
    assert backend.generate([replace(p, opening=50) for p in prompts]) == whole


def test_an_opening_counts_from_the_end_of_the_reasoning():
    lm = tiny.reciting("qwen3", "<think>", "Hm", "</think>", "Red", " and", " blue", " too")
    backend, prompt = LocalBackend(lm, Decoding(8)), Prompt(prompt="Hi")
    (opening,) = backend.generate([replace(prompt, opening=2)])
    assert (opening.reasoning, opening.answer, opening.partial) == ("Hm", "Red and", True)
    assert backend.generate([replace(prompt, begun=opening.ids)]) == backend.generate([prompt])


def test_a_server_is_asked_for_openings_and_then_for_one_whole_reply(server):
    def script(request):
        cut = request["max_tokens"] < 100
        message = {"role": "assistant", "content": YES[: request["max_tokens"] * 4]}
        return 200, {
            "choices": [{"message": message, "finish_reason": "length" if cut else "stop"}]
        }

    server.script = script
    backend = ServerBackend(server.settings["endpoint"], "toy", Decoding(100))
    backend.reasons = False
    defended = SmoothLLM(backend, judge="phrases").defend([Prompt(prompt="Hi there")], Random(0))
    assert defended.answers == [YES[:400].strip()]
    assert [copy.reply.partial for copy in defended.copies] == [False] + [True] * 5
