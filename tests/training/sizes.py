"""The least that takes each training experiment through all of its phases."""

DPGAN = {
    "width": 8,
    "discriminator_width": 8,
    "batch": 100,
    "mle_epochs": 1,
    "discriminator_steps": 2,
    "rounds": 2,
    "generator_steps": 1,
    "refresh_steps": 1,
    "eval_samples": 12,
}
TUNED = {"batch": 2, "samples": 2, "eval_samples": 6, "learning_rate": 0.003}
CRITIC = TUNED | {"steps": 4, "eval_every": 2, "max_new_tokens": 5}
GPT_BERT = TUNED | {
    "lines": 12,
    "window": 6,
    "detector_epochs": 1,
    "detector_batch": 6,
    "rounds": 1,
    "steps": 2,
}
HARDEN = {
    "steps": 2,
    "rounds": 1,
    "round_steps": 2,
    "batch": 2,
    "rank": 2,
    "reply_tokens": 4,
    "max_new_tokens": 4,
    "training_goals": 1,
    "training_queries": 15,
    "test_goals": 1,
    "queries": 15,
    "eval_samples": 2,
    "judge": "keyword",
}


def with_models(kind, generator, classifier):
    return {
        "dpgan": {},
        "critic": {"model": generator, "critic": classifier},
        "gpt-bert": {"model": generator, "detector": classifier},
    }[kind]
