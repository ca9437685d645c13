"""Logs beside a sensor file or in its place: work orders, alarms, attributes and components."""

import dataclasses

import numpy as np
import pytest

import maintlog
from maintlog import InputError, rul
from maintlog.rul.survival.rounds import Rounds, find_rounds

READINGS = "asset,date,heat\n" + "".join(f"A,2026-03-{day:02},{day}\n" for day in range(1, 29))


@pytest.fixture
def read(tmp_path):
    def read(readings=READINGS, schema=None, **layout):
        def file(name, text):
            (tmp_path / f"{name}.csv").write_text(text)
            return tmp_path / f"{name}.csv"

        logs = {name: file(name, text) for name, text in layout.items() if "\n" in str(text)}
        source = readings and file("readings", readings)
        found = rul.read_components(source, rul.Layout(**layout | logs), schema)
        return found.get("", found)

    return read


def spans(lives):
    """Each life's first and last day of the month, its age at the end, and whether it failed."""
    days = lives.values[:, 0].astype(int)
    return list(zip(days[lives.first], days[lives.last], lives.end, lives.failed, strict=True))


# In each, A fails on the 10th at noon, is back on the 13th, and is renewed on the 20th.
ONE_STORY = {
    "corrective": {
        "events": "asset,time,kind\nA,2026-03-10 12:00,failure\nA,2026-03-13,corrective\n"
        "A,2026-03-20,preventive"
    },
    "two logs": {
        "failures": "asset,time\nA,2026-03-10 12:00",
        "renewals": "asset,time\nA,2026-03-13\nA,2026-03-20",
    },
    "sap": {
        "events": "Description;Equipment;Description;Order Type;Breakdown;Malfunct. start;"
        """Start Malfn (T);Actual Finish;System status
        Seized;A;Pump;PM01;X;10.03.2026;12:00:00;13.03.2026;TECO CNF
        Typed twice;A;Pump;PM01;X;16.03.2026;09:00:00;16.03.2026;CRTD DLFL
        Overhaul;A;Pump;PM02;;00.00.0000;00:00:00;20.03.2026;TECO
        Paint the fence;;;PM02;;;00:00:00;21.03.2026;TECO
        Overhaul;A;Pump;PM02;;;00:00:00;;REL"""
    },
    "maximo": {
        "events": """WONUM,ASSETNUM,WORKTYPE,STATUS,REPORTDATE,ACTFINISH
        1,A,EM,CLOSE,2026-03-10 12:00,2026-03-12 08:00
        2,A,CM,COMP,2026-03-11 07:00,2026-03-13 00:00
        3,A,PM,COMP,2026-03-02 08:00,2026-03-20 00:00
        4,A,CM,CAN,2026-03-22 08:00,
        5,A,PM,WAPPR,2026-03-24 08:00,
        6,A,INSP,COMP,2026-03-24 08:00,2026-03-25 08:00""",
        "kinds": {"INSP": "ignore"},
    },
    "erpnext": {
        "events": """name,asset,failure_date,completion_date,repair_status
        R1,A,2026-03-10 12:00:00,2026-03-13 00:00:00,Completed
        R2,A,2026-03-16 12:00:00,,Cancelled""",
        "renewals": "asset,date\nA,2026-03-20",
    },
}


@pytest.mark.parametrize("form", ONE_STORY)
def test_a_failure_and_its_repair_are_one_event_with_no_life_between(read, form):
    lives = read(**ONE_STORY[form])
    assert spans(lives) == [(1, 10, 10.5, True), (14, 20, 7, False), (21, 28, 8, False)]
    assert not lives.last_events["A"].down


@pytest.mark.parametrize("form", ONE_STORY)
def test_a_repair_after_now_is_not_known(read, form):
    lives = read(**ONE_STORY[form], until="2026-03-11")
    assert lives.counts()["failures"] == 1
    assert lives.last_events["A"].down


def test_an_open_breakdown_is_a_failure_that_is_still_down(read):
    lives = read(events="ASSETNUM,WORKTYPE,REPORTDATE,ACTFINISH\nA,EM,2026-03-28 06:00,")
    assert (spans(lives), lives.last_events["A"].down) == ([(1, 28, 28.25, True)], True)


def test_a_closed_order_with_no_finish_was_done(read):
    lives = read(events="ASSETNUM,WORKTYPE,STATUS,REPORTDATE,ACTFINISH\nA,PM,CLOSE,2026-03-20,")
    assert spans(lives) == [(1, 20, 20, False), (21, 28, 8, False)]


def test_a_renewal_long_after_a_failure_is_not_its_repair(read):
    lives = read(failures="asset,time\nA,2026-03-05", renewals="asset,time\nA,2026-03-20")
    assert spans(lives) == [(1, 5, 5, True), (6, 20, 15, False), (21, 28, 8, False)]


def test_renewing_one_component_does_not_renew_another(read):
    log = """asset,time,kind,comp
    A,2026-03-05,failure,pump
    A,2026-03-07,repair,pump
    A,2026-03-12,preventive,belt
    A,2026-03-20,preventive,"""
    belt, pump = read(events=log).values()
    assert spans(pump) == [(1, 5, 5, True), (8, 20, 13, False), (21, 28, 8, False)]
    assert spans(belt) == [(1, 12, 12, False), (13, 20, 8, False), (21, 28, 8, False)]
    assert 6 not in belt.values  # The machine was down.
    assert spans(read(events=log, component="belt")["belt"]) == spans(belt)
    with maintlog.reading({"ignore": "comp"}):
        assert len(read(events=log)) == 4


def test_alarms_are_counted_since_the_reading_before_and_attributes_are_joined(read):
    alarms = "asset,time,code\nA,2026-03-02 01:00,E7\nA,2026-03-03,E7\nA,2026-03-03 00:01,9\n"
    logs = {"alarms": alarms + "B,2026-03-02,9", "attributes": "asset,kw\nB,1\nA,75"}
    lives = read(**logs)
    assert [one.column for one in lives.schema.inputs] == ["heat", "alarm 9", "alarm E7", "kw"]
    assert lives.values[1:4].tolist() == [[2, 0, 0, 75], [3, 0, 2, 75], [4, 1, 0, 75]]
    assert lives.values[:, 1:3].sum() == 3
    quiet = read(schema=lives.schema, **logs | {"alarms": "asset,time,code\n"})
    assert quiet.values[2].tolist() == [3, 0, 0, 75]
    with pytest.raises(InputError, match="needs --alarms"):
        read(schema=lives.schema)


def test_logs_alone_are_watched_from_their_first_sign_and_renewals_give_the_ages(read):
    lives = read(
        None,
        failures="asset,time\nA,2026-03-10 06:00\nB,2026-03-19 06:00",
        renewals="asset,time\nA,2026-01-01 06:00\nA,2026-03-10 06:00\nC,2026-03-20 06:00",
        alarms="asset,time,code\nA,2026-03-01 09:00,E1",
        attributes="asset,kw\nA,1\nB,2\nC,3\nD,4",
    )
    assert lives.units.tolist() == [*"AABCD"]
    assert (lives.entry[0], lives.end[:2].tolist()) == (59, [68, 10])
    assert lives.schema.show(lives.time[lives.values[:, 0].argmax()]) == "2026-03-02 06:00:00"
    assert lives.age_known.tolist() == [True, True, False, False, False]
    assert [asset for asset, last in lives.last_events.items() if last.down] == ["B"]


@pytest.mark.parametrize(
    ("logs", "message"),
    [
        ({"events": "asset,time\nA,2026-03-05"}, "no column of kinds.*--failures"),
        ({"events": "asset,time,kind,comp\nA,2026-03-05,pm,x\nA,2026-03-06,cm,"}, "line 3.*which"),
        ({"events": "asset,failure_date,finish\nA,2026-03-05,2026-03-01"}, "finish is before"),
        ({"events": "asset,time,type,breakdown\nA,2026-03-05,P2,\nA,2026-03-06,P3,"}, "P2=ignore"),
        ({"failures": "asset,time,comp\nA,2026-03-05,Fan\nA,2026-03-09,fan"}, "spelt alike"),
        ({"alarms": "asset,time,code\na,2026-03-05,1"}, "only in case"),
        ({"failures": "asset,time\nA,17"}, "numbers"),
        ({"readings": None, "alarms": "asset,time,code\nA,1,1"}, "sensor file, or in its place"),
    ],
)
def test_unclear_logs_are_refused(read, logs, message):
    with pytest.raises(InputError, match=message):
        read(**logs)


def test_each_component_is_forecast_from_its_own_signs(plant, plant_run, answer, tmp_path):
    flags, layout, failures = plant
    with pytest.raises(InputError, match="belt, pump; choose one"):
        rul.restore(plant_run)
    maintlog.export(plant_run, tmp_path / "small")
    rows = answer(f"rul predict {flags} --model small --within 48h --every-row")["predictions"]
    start = np.datetime64("2025-01-01T06:00")

    def mean_risk(component, before_failure_of):
        soon = {
            (machine, str(start + 1440 * (day - 1)).replace("T", " ") + ":00")
            for machine, day, part in failures
            if part == before_failure_of
        }
        own = [row for row in rows if row["component"] == component and row["status"] == "working"]
        return np.mean([row["risk"] for row in own if (row["unit"], row["time"]) in soon])

    # Only a pump gives warning. A belt's risk follows its own age, whatever the pump's.
    assert mean_risk("pump", "pump") > 0.7
    assert mean_risk("pump", "belt") < 0.08
    assert mean_risk("belt", "belt") > 3 * mean_risk("belt", "pump")

    now = "2025-09-01 06:00:00"
    earlier = rul.predict(
        None, tmp_path / "small", dataclasses.replace(layout, until=now), within=2
    )
    risks = {(row["unit"], row["component"]): row["risk"] for row in rows if row["time"] == now}
    for one in earlier:
        assert one.note or one.risk == pytest.approx(risks[one.unit, one.component], abs=1e-5)


@pytest.mark.slow
def test_validation_scores_each_component(plant, answer):
    found = answer(f"rul validate {plant[0]} --within 2 --folds 2 --samples 5e4")
    belt, pump = found["components"]
    assert (belt["component"], len(found["folds"])) == ("belt", 4)
    assert pump["average_precision"] > 0.8 > 0.1 > pump["baseline"]["average_precision"]
    assert found["auc"] == pytest.approx((belt["auc"] + pump["auc"]) / 2)


def test_rounds_are_found_only_where_failures_keep_to_them():
    random = np.random.default_rng(0)
    ages = np.ceil(90 * random.weibull(3, 60))

    def belts(failures, oiled):
        renewals = {"asset": [*range(60)] * 2, "time": np.append(0 * ages, oiled)}
        renewals["part"] = ["belt"] * 60 + ["oil"] * 60
        failures = {"asset": range(60), "time": failures, "part": ["belt"] * 60}
        layout = rul.Layout(failures=failures, renewals=renewals, component="belt")
        return rul.read_lives(None, layout)

    on_rounds, oiled = 12 * np.ceil(ages / 12), random.integers(1, 12, 60)
    assert find_rounds(belts(ages, oiled)) is None
    assert find_rounds(belts(on_rounds + 1, oiled)) == Rounds(12, 1, 1, since_visit=False)
    found = find_rounds(lives := belts(on_rounds + oiled, oiled))
    assert found == Rounds(12, 0, 1, since_visit=True)
    rows = np.flatnonzero(lives.failed[lives.life] & (lives.remaining == 2))
    assert set(found.until_next(lives, rows)) == {2}
