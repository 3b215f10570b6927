import tracemalloc
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import brentq, minimize_scalar
from scipy.special import softmax
from scipy.stats import chi2

from benchmarks.suites.inference import every_path, hmmlearn_twin, random_parts
from sb3_extensions.expert import ControlledHMM, fit_beta, fit_each_beta


def one_state_bandit(gap=1.0):
    """Action 1 earns `gap` more than action 0, so the actions are coin flips with odds `exp(beta * gap)`."""
    return ControlledHMM([1], np.ones((2, 1, 1)), [[1]], [0], rewards=[[0], [gap]])


def unseen(actions):
    return np.full((len(actions), len(actions[0]) + 1), -1)


@given(st.integers(0, 10**6), st.sampled_from([0, 0.7, 25, np.inf]), st.booleans(), st.booleans())
def test_likelihood_and_smoothing_equal_the_sum_over_every_path(seed, beta, by_step, as_sparse):
    rng = np.random.default_rng(seed)
    parts = random_parts(rng, 3, 2, 3, n_steps=3 if by_step else None, zeros=0.3)
    actions, observations = rng.integers(-1, 2, (3, 3)), rng.integers(-1, 3, (3, 4))
    expected = np.array(
        [every_path(parts, *record, beta) for record in zip(actions, observations, strict=True)]
    )
    if as_sparse:
        steps = [[sparse.csr_matrix(m) for m in step] for step in parts["transitions"].reshape(-1, 2, 3, 3)]
        parts["transitions"] = steps if by_step else steps[0]
    model, totals = ControlledHMM(**parts), expected[:, 0].sum(1)
    with np.errstate(divide="ignore"):
        np.testing.assert_allclose(
            model.log_likelihood(actions, observations, beta), np.log(totals), atol=1e-10
        )
    smoothed = expected / np.where(totals > 0, totals, 1)[:, None, None]
    np.testing.assert_allclose(model.smooth(actions, observations, beta), smoothed, atol=1e-10)


def test_one_action_agrees_with_hmmlearn():
    model = ControlledHMM(**random_parts(np.random.default_rng(0), 6, 1, 4))
    _, actions, observations = model.simulate(5, 1.0, n_steps=300)
    twin = hmmlearn_twin(model, random_parts(np.random.default_rng(0), 6, 1, 4)["transitions"][0], "log")
    expected = [twin.score(row[:, None]) for row in observations]
    np.testing.assert_allclose(model.log_likelihood(actions, observations, 1.0), expected, rtol=1e-10)
    smoothed = model.smooth(actions[:1], observations[:1], 1.0)[0]
    np.testing.assert_allclose(smoothed, twin.predict_proba(observations[0][:, None]), atol=1e-9)


def test_a_hundred_thousand_steps_are_right():
    parts = random_parts(np.random.default_rng(1), 3, 1, 4)
    model, observations = ControlledHMM(**parts), np.random.default_rng(2).integers(0, 4, (1, 100_001))
    expected = hmmlearn_twin(model, parts["transitions"][0], "scaling").score(observations.T)
    assert model.log_likelihood(np.zeros((1, 100_000), int), observations, 2.0) == pytest.approx(
        [expected], 1e-10
    )


def test_memory_does_not_grow_with_the_horizon():
    model = ControlledHMM(**random_parts(np.random.default_rng(1), 3, 2, 4))

    def peak(n_steps):
        data = np.zeros((4, n_steps), int), np.zeros((4, n_steps + 1), int)
        tracemalloc.start()
        model.log_likelihood(*data, 2.0)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(6000) < peak(2100) + 4000  # both past the size of NumPy's own buffers


def test_a_state_that_falls_behind_by_more_than_a_double_holds_can_still_win():
    model = ControlledHMM([0.5, 0.5], [np.eye(2)], [[0.9, 0.1], [0.1, 0.9]], [0, 0])
    observations = np.repeat([[0, 1]], [900, 400], axis=1)
    expected = np.log(0.5) + 900 * np.log(0.9) + 400 * np.log(0.1)
    assert model.log_likelihood(np.zeros((1, 1299), int), observations, 0) == pytest.approx([expected], 1e-12)


def test_a_blunder_is_finite_at_a_huge_beta_and_impossible_at_infinity():
    actions = [[1, 0], [1, 1]]
    assert one_state_bandit().log_likelihood(actions, unseen(actions), 1e6).tolist() == [-1e6, 0]
    assert one_state_bandit().log_likelihood(actions, unseen(actions), np.inf).tolist() == [-np.inf, 0]


def test_the_limits_of_beta_are_uniform_choice_and_the_best_of_all_policies():
    parts = random_parts(np.random.default_rng(3), 2, 2, 2)
    model, states = ControlledHMM(**parts), np.arange(2)
    best = np.full(2, -np.inf)
    for rule in product(product(range(2), repeat=2), repeat=3):
        values = parts["terminal"]
        for choice in rule:
            values = parts["rewards"][choice, states] + parts["transitions"][choice, states] @ values
        best = np.maximum(best, values)
    assert (model.policy(0, 3).probabilities == 0.5).all()
    np.testing.assert_allclose(model.policy(np.inf, 3).values[0], best)
    np.testing.assert_allclose(model.policy(1e7, 3).probabilities, model.policy(np.inf, 3).probabilities)
    for beta in (0.5, 5, 50):
        loss = best - model.policy(beta, 3).values[0]
        assert (loss >= -1e-12).all() and (loss <= 3 * np.log(2) / beta).all()


def test_ties_share_the_probability_even_when_rounding_parts_them():
    model = ControlledHMM([1], np.ones((3, 1, 1)), [[1]], [0], rewards=[[0.1 + 0.2], [0.3], [0]])
    for beta in (1e4, np.inf):
        np.testing.assert_allclose(model.policy(beta, 1).probabilities.ravel(), [0.5, 0.5, 0])


def test_the_value_is_the_policys_mean_and_not_log_sum_exp():
    assert one_state_bandit().policy(2, 1).values[0, 0] == pytest.approx(softmax([0, 2])[1])


def test_simulated_records_are_as_frequent_as_their_likelihood_says():
    model = ControlledHMM(**random_parts(np.random.default_rng(4), 3, 2, 2))
    _, actions, observations = model.simulate(100_000, 3.0, n_steps=2)
    records, counts = np.unique(np.hstack([actions, observations]), axis=0, return_counts=True)
    expected = 100_000 * np.exp(model.log_likelihood(records[:, :2], records[:, 2:], 3.0))
    assert chi2.sf(((counts - expected) ** 2 / expected).sum(), len(counts) - 1) > 0.001


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"initial": [0.5, 0.6]}, "initial is not a probability distribution: it sums to 1.1"),
        ({"transitions": [np.eye(2), [[1, 0], [1.5, -0.5]]]}, "action 1, row 1 .* negative"),
        ({"transitions": [[np.eye(2)], [sparse.csr_array(np.ones((2, 2)))]]}, "step 1, action 0, row 0"),
        ({"transitions": [np.eye(3)]}, r"action 0: the shape is \(3, 3\)"),
        ({"transitions": np.eye(2)}, r"transitions must have the shape .* not \(2, 2\)"),
        ({"emissions": [[1, 0], [np.nan, 1]]}, "emissions, row 1"),
        ({"emissions": np.eye(3)}, "emissions must have the shape"),
        ({"terminal": [1, np.inf]}, r"terminal\[1\] is not finite"),
        ({"rewards": [1, 2]}, "rewards must have the shape"),
    ],
)
def test_a_bad_model_is_refused_by_place(change, message):
    parts = {"initial": [1, 0], "transitions": [np.eye(2)], "emissions": np.eye(2), "terminal": [0, 1]}
    with pytest.raises(ValueError, match=message):
        ControlledHMM(**parts | change)


@pytest.mark.parametrize(
    ("actions", "observations", "beta", "message"),
    [
        ([[0, 2]], [[0, 0, 0]], 1, "record 0, step 1: unknown action 2"),
        ([[0, 0.5]], [[0, 0, 0]], 1, "unknown action 0.5"),
        ([[0, 0]], [[0, 0, -2]], 1, "step 2: unknown observation -2"),
        ([[0, 0]], [[0, 0]], 1, r"must have the shape \(1, 3\)"),
        ([[0, 0]], [[0, 0, 0]], np.nan, "beta must be"),
    ],
)
def test_bad_records_are_refused_by_place(actions, observations, beta, message):
    with pytest.raises(ValueError, match=message):
        one_state_bandit().log_likelihood(actions, observations, beta)


@pytest.mark.parametrize(("right", "wrong", "gap"), [(30, 10, 1.0), (9000, 1000, 250.0), (200, 1, 0.01)])
def test_the_fit_matches_the_binomial_closed_form(right, wrong, gap):
    actions = np.repeat([1, 0], [right, wrong])[:, None]
    fit = fit_beta(one_state_bandit(gap), actions, unseen(actions))

    def height(odds):
        return right * odds - (right + wrong) * np.logaddexp(0, odds)

    best = np.log(right / wrong)
    ends = [brentq(lambda b: height(b) - height(best) + chi2.ppf(0.95, 1) / 2, best, end) for end in (0, 50)]
    np.testing.assert_allclose(np.multiply(fit.beta, gap), [best, *ends], atol=(ends[1] - ends[0]) / 200)
    assert fit.p_random == pytest.approx(chi2.sf(2 * (height(best) - height(0)), 1) / 2, rel=0.02)
    assert fit.status == "estimated"


def test_the_fit_with_hidden_states_matches_a_direct_search():
    model = ControlledHMM(**random_parts(np.random.default_rng(5), 4, 3, 3))
    data = model.simulate(200, 4.0, n_steps=6)[1:]
    direct = minimize_scalar(lambda beta: -model.log_likelihood(*data, beta).sum(), bounds=(0, 50))
    assert fit_beta(model, *data).beta.value == pytest.approx(direct.x, rel=2e-3)


def test_estimates_at_the_ends_and_without_information_say_so():
    actions = np.array([[1] * 20, [0] * 20, [1] * 15 + [0] * 5, [-1] * 20, [1] + [-1] * 19])
    each = fit_each_beta(one_state_bandit(), actions, unseen(actions))
    alone = [fit_beta(one_state_bandit(), [row], unseen([row])) for row in actions]
    for perfect, perverse, middling, silent, brief in (each, alone):
        assert (perfect.status, perfect.beta.value, perfect.beta.high) == ("infinite", np.inf, np.inf)
        assert perfect.beta.low == pytest.approx(-np.log(np.expm1(1.9207 / 20)), rel=0.01)
        assert (perverse.status, perverse.beta[:2], perverse.p_random) == ("zero", (0, 0), 1)
        assert middling.beta.value == pytest.approx(np.log(3), rel=0.01)
        assert silent.status == brief.status == "unidentified" and np.isnan(silent.beta.value)


def test_fitting_names_an_impossible_record():
    model = ControlledHMM([1, 0], [np.eye(2)] * 2, np.eye(2), [0, 1])
    with pytest.raises(ValueError, match="record 1 is impossible"):
        fit_beta(model, [[0], [0]], [[0, 0], [0, 1]])
