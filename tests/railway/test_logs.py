"""Fitting a model to a log, and advice."""

import dataclasses
import itertools

import numpy as np
import pytest

from maintlog import InputError, railway
from maintlog.railway.pomdp.costs import load_costs

BUILT_IN = railway.load_problem(None)
HEADER = "section,time,measurement,action\n"


@pytest.mark.slow
def test_a_fitted_model_plans_nearly_as_well_as_the_true_one(answer):
    answer("rail simulate --policy threshold --explore 0.1 --sections 120 --out log.csv")
    fitted = answer("rail fit log.csv --out fitted.json")
    assert fitted["held_out_log_likelihood"] == pytest.approx(fitted["log_likelihood"], abs=0.15)
    assert any("too little about" in note for note in fitted["notes"])
    known, learned = railway.evaluate(BUILT_IN, ["qmdp", "fitted.json"], episodes=20_000)
    assert learned.reward == pytest.approx(known.reward, rel=0.03)


def test_advice_does_not_fade_with_the_length_of_a_log(answer, tmp_path):
    rows = [f"007,{time},{-0.1 - 0.01 * time:.2f},nothing\n" for time in range(46)]
    rows += [f"007,{46 + step},{-0.9 - 0.4 * step},{'nothing' * (step < 3)}\n" for step in range(4)]
    (tmp_path / "log.csv").write_text(
        HEADER + "good,1,-0.02,0\ngood,2,-0.022,0\ngood,3,-0.025,\n" + "".join(rows[::-1])
    )
    # At the built-in price tamping pays even on good track, as the next test shows.
    reward = np.array(BUILT_IN.reward) - [[0], [200], [0]]
    dear_tamping = dataclasses.replace(BUILT_IN, reward=tuple(map(tuple, reward.tolist())))
    dear_tamping.write(tmp_path / "dear.json")
    advise = "rail advise log.csv --problem dear.json"
    worn, good = answer(f"{advise} --plot log.png --out advice.csv")["advice"]
    assert (worn["section"], worn["action"], good["action"]) == ("007", "renewal", "nothing")
    assert min(worn["belief"][3], good["belief"][0]) > 0.9
    assert min(worn["costs"], key=worn["costs"].get) == "renewal"
    assert answer("rail advise log.csv --remaining 1")["advice"][0]["action"] == "nothing"
    by_rule = answer("rail advise log.csv --policy threshold")["advice"]
    assert [one["action"] for one in by_rule] == ["renewal", "nothing"]


def test_advice_on_good_track_is_the_best_stationary_policys():
    _, transition = BUILT_IN.probabilities()
    reward, states = np.array(BUILT_IN.reward), np.arange(4)

    def long_run_reward(rule):
        settled = np.linalg.matrix_power(transition[rule, states], 10_000)[0]
        return settled @ reward[rule, states]

    best_rule = max(itertools.product(range(3), repeat=4), key=long_run_reward)
    log = {"section": ["a"] * 3, "time": range(3), "measurement": [-0.02, -0.022, -0.025]}
    (good,) = railway.advise(log | {"action": ["0", "0", ""]})
    assert good.action == BUILT_IN.actions[best_rule[0]] == "tamping"


def test_actions_are_known_by_name_number_or_a_name_in_brackets():
    actions = ["Do nothing", "minor repair (tamping)", "2", "renew"]
    log = {"section": ["a"] * 4, "time": range(4), "measurement": [-1] * 4, "action": actions}
    assert railway.read_log(log, ("nothing", "tamping", "renewal")).action.tolist() == [0, 1, 2, 2]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a,4,0.2,", "the measurement '0.2' is positive"),
        ("a,4,-0.2,paint", "the action 'paint' is not one of"),
        ("a,6,-0.2,", "a gap"),
        ("a,3,-0.2,0", "the time '3' is there twice"),
    ],
)
def test_a_faulty_log_is_refused_with_its_section_and_line(tmp_path, row, message):
    (file := tmp_path / "log.csv").write_text(f"{HEADER}a,1,-1,0\na,2,-1,0\na,3,-1,0\n{row}")
    with pytest.raises(InputError, match=f"line 5: section 'a': {message}"):
        railway.advise(file)


@pytest.mark.parametrize("factor", [10, 0.1])
def test_advice_is_refused_for_measurements_on_another_scale(factor):
    log = railway.simulate(sections=5)
    assert len(railway.advise(log)) == 5
    with pytest.raises(InputError, match=f"does not fit this log.* about {factor} times"):
        railway.advise(dataclasses.replace(log, measurement=factor * log.measurement))


def test_a_table_of_costs_goes_by_its_codes_or_else_starts_with_doing_nothing(tmp_path):
    rows = ["renewal,20,30,2", "tamping,1,9,1", "nothing,0,8,0"]
    (file := tmp_path / "costs.csv").write_text("\n".join(["action,good,poor,code", *rows]))
    costs = load_costs(file)
    assert costs.actions == ("nothing", "tamping", "renewal")
    assert costs.reward == ((0, -8), (-1, -9), (-20, -30))
    file.write_text("\n".join(["action,good,poor", *(row[:-2] for row in rows)]))
    with pytest.raises(InputError, match="line 2: the first action must be to do nothing"):
        load_costs(file)
