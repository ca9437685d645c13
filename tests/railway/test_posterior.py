"""Problems with a posterior over models: their files, simulation, planning, learning and fit."""

import dataclasses
import json

import jax
import numpy as np
import pytest
from scipy import stats

from maintlog import InputError, railway
from maintlog.io.config import as_dict, validate
from maintlog.railway.estimation.layout import lay_out
from maintlog.railway.estimation.likelihood import log_evidence
from maintlog.railway.logs import PADDING
from maintlog.railway.pomdp.belief import filter_sequences

BUILT_IN = railway.load_problem(None)


def two_states(first, cure, loc=-1.0, df=5.0, horizon=2):
    """Poor track costs 100 a period, and a repair costs 30. Measurements tell nothing of it."""
    noise = {"loc": [loc] * 2, "scale": [0.3] * 2, "df": [df] * 2}
    values = {
        "actions": ["nothing", "repair"],
        "reward": [[0, -100], [-30, -130]],
        "initial_distribution": first,
        "transition": [np.eye(2).tolist(), [[1, 0], [cure, 1 - cure]]],
        "observation": {"initial": noise, "deterioration": noise, "repair": noise | {"k": [0]}},
        "horizon": horizon,
    }
    return validate(railway.Problem, values, "the test")


def uncertain(*models):
    return models[0].with_posterior(models)


# A repair saves 100 × P(poor) × P(cure), which is 10 in two of these models and 40 in the third.
# In their mean it saves 100 × 0.8 × 0.4 = 32, and so seems to be worth its 30.
DISPUTED = uncertain(two_states([0, 1], 0.1), two_states([0, 1], 0.1), two_states([0.6, 0.4], 1))


def test_a_file_holds_the_models_and_their_mean(tmp_path):
    DISPUTED.write(file := tmp_path / "problem.json")
    assert railway.load_problem(file) == DISPUTED
    assert DISPUTED.transition[1][1] == pytest.approx((0.4, 0.6))
    BUILT_IN.write(file)
    assert "posterior" not in json.loads(file.read_text())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"initial_distribution": [0.5, 0.5]}, "initial_distribution is not the mean"),
        ({"posterior": []}, "posterior: .*at least 1"),
        (
            {"posterior": [as_dict(BUILT_IN.with_posterior([BUILT_IN]))["posterior"][0]]},
            r"posterior\[0\].initial_distribution has 4 entries, not 2",
        ),
    ],
)
def test_a_posterior_that_does_not_fit_its_problem_is_refused(tmp_path, change, message):
    (file := tmp_path / "problem.json").write_text(json.dumps(as_dict(DISPUTED) | change))
    with pytest.raises(InputError, match=message):
        railway.load_problem(file)


def test_models_of_unlike_shapes_are_refused():
    with pytest.raises(InputError, match="differ in their numbers of states"):
        uncertain(BUILT_IN, two_states([0, 1], 0.1))


def test_advice_plans_on_all_the_models_and_says_where_they_disagree(answer, tmp_path):
    DISPUTED.write(tmp_path / "problem.json")
    (tmp_path / "log.csv").write_text("section,time,measurement,action\nA,0,-1,\n")
    result = answer("rail advise log.csv --problem problem.json --remaining 2")
    (advice,) = result["advice"]
    assert advice["belief"] == pytest.approx([0.2, 0.8])
    assert advice["costs"] == pytest.approx({"nothing": 160, "repair": 170})
    assert (advice["action"], advice["alternative"]) == ("nothing", "repair")
    assert (advice["agreement"], advice["regret"]) == pytest.approx((2 / 3, 10 / 3), rel=1e-5)
    assert "the models disagree between nothing and repair on 1 of 1 sections: A" in result["notes"]

    mean_model = dataclasses.replace(DISPUTED, posterior=None)
    (advice,) = railway.advise(tmp_path / "log.csv", mean_model, remaining=2)
    assert (advice.action, advice.agreement) == ("repair", None)


def test_qmdp_plans_on_all_the_models_and_is_scored_on_all():
    (qmdp,) = railway.evaluate(DISPUTED, ["qmdp"], episodes=20_000)
    # Doing nothing costs 160, and a repair 170. One who knows the model and the state repairs only
    # the third model's poor track, for 130.
    assert qmdp.reward == pytest.approx(-160, abs=4 * qmdp.stderr)
    assert qmdp.raw_reward == pytest.approx(-160, abs=4 * qmdp.raw_stderr)
    assert railway.exact_reward(DISPUTED) == pytest.approx(-(200 + 200 + 0.4 * 130) / 3)


@pytest.mark.slow
def test_the_mdp_knows_which_model_is_true():
    (mdp,) = railway.evaluate(DISPUTED, ["mdp"], episodes=20_000)
    assert mdp.reward == pytest.approx(railway.exact_reward(DISPUTED))
    assert mdp.raw_reward == pytest.approx(mdp.reward, abs=4 * mdp.raw_stderr)


@pytest.mark.slow
def test_each_section_follows_one_model_throughout():
    near, far = two_states([1, 0], 1, loc=-0.2, df=50), two_states([1, 0], 1, loc=-5000, df=2)
    log = railway.simulate(uncertain(near, far), "always-repair", sections=4000)
    first, second = log.measurement.reshape(-1, 2).T
    is_far = first < -100
    np.testing.assert_array_equal(is_far, second < -100)
    assert is_far.mean() == pytest.approx(0.5, abs=0.03)
    assert stats.kstest(second[is_far], stats.t(2, -5000, 0.3).cdf).pvalue > 0.01
    untruncated = stats.t(50, -0.2, 0.3).cdf
    assert stats.kstest(second[~is_far], lambda z: untruncated(z) / untruncated(0)).pvalue > 0.01


@pytest.mark.slow
def test_a_learner_tells_the_models_apart_by_their_measurements(tmp_path):
    # In the mean of these, a measurement tells nothing.
    problem = uncertain(two_states([1, 0], 1, loc=-0.2), two_states([0, 1], 1, loc=-3))
    railway.train(problem, tmp_path, overrides={"width": 8}, samples=500_000)
    (learned,) = railway.evaluate(policies=[tmp_path], episodes=2000)
    assert railway.exact_reward(problem) == -130 / 2
    assert learned.reward > -130 / 2 - 2  # Blind to the model, the best is -80.


@pytest.mark.slow
def test_the_fits_quick_likelihood_is_the_filters():
    log = railway.simulate(policy="threshold", explore=0.2, sections=7)
    log = dataclasses.replace(log, starts=np.array([0, 1, 30, 50, 100, 200, 310, 350]))
    packed, observations, model = log.packed_rows(), log.observations(), railway.Model.of(BUILT_IN)
    _, exact = filter_sequences(model, jax.tree.map(lambda field: field[packed], observations))
    layout = jax.tree.map(lambda field: field[0], lay_out(observations, packed[None]))
    quick = jax.jit(log_evidence)(model, layout)
    np.testing.assert_allclose(quick, np.where(packed == PADDING, 0, exact), atol=0.01)


@pytest.mark.slow
def test_the_posterior_is_as_wide_as_the_error_of_its_mean():
    log = railway.simulate(policy="threshold", explore=0.1, sections=120)
    fitted = railway.fit(log).problem

    def common_figures(model):
        """Those of the two best states, which the log decides."""
        wear, repair = model.observation.deterioration, model.observation.repair
        pairs = [wear.loc, wear.scale, repair.loc, repair.scale, repair.k]
        return np.ravel([pair[:2] for pair in [*pairs, *np.array(model.transition)[:2, :2, 0]]])

    spread = np.std([common_figures(model) for model in fitted.models()], axis=0)
    errors = (common_figures(fitted) - common_figures(BUILT_IN)) / spread
    assert 0.5 < np.median(abs(errors)) / stats.norm.ppf(0.75) < 2


def test_a_posterior_of_too_many_parameters_is_refused():
    costs = railway.Costs(("nothing", "repair"), ((0.0,) * 40,) * 2)
    log = {"section": ["a"] * 40, "time": range(40), "measurement": np.linspace(-1, -2, 40)}
    with pytest.raises(InputError, match=r"3,602 parameters.*--models 1"):
        railway.fit(log | {"action": ["0"] * 40}, costs)
