"""Sensor tables as historians and plant systems export them."""

import numpy as np
import pytest

import maintlog
from maintlog import InputError, rul


@pytest.fixture
def read(tmp_path):
    def read_text(text, schema=None, **layout):
        (file := tmp_path / "readings.csv").write_text(text)
        with maintlog.reading() as account:
            lives = rul.read_lives(file, rul.Layout(**layout), schema)
        return lives, "\n".join(account.notes)

    return read_text


def sensors(lives):
    names = [one.column for one in lives.schema.inputs]
    return dict(zip(names, np.nan_to_num(lives.values.T, nan=-1).tolist(), strict=True))


def shown(lives):
    return [lives.schema.show(time) for time in lives.time]


LONG = {
    "staggered": "asset,timestamp,tag,value,unit\n"
    "A,2025-01-01 00:00:01,temp,50,C\nA,2025-01-01 00:07:03,vib,2,mm/s\n"
    "A,2025-01-01 23:59:58,temp,51,C\nA,2025-01-02 00:07:02,vib,Bad,mm/s\n"
    "A,2025-01-03 00:00:00,temp,52,C\nA,2025-01-03 00:07:00,vib,4,mm/s\n",
    "units in the tags": "TagName,Time,Value,Quality\n"
    "A.temp,2025-01-01,50,Good\nA.temp,2025-01-02,51,Good\nA.temp,2025-01-03,52,Good\n"
    "A.vib,2025-01-01,2,Good\nA.vib,2025-01-02,0,Bad\nA.vib,2025-01-03,4,Good\n",
    "repeated ids": "asset,date,signal,reading\n"
    "A,2025-01-01,A_temp,50\nA,2025-01-02,A_temp,51\nA,2025-01-03,A_temp,52\n"
    "A,2025-01-01,A_vib,2\nA,2025-01-03,A_vib,4\nA,2025-01-03,A_state,RUN\n",
}


@pytest.mark.parametrize("form", LONG)
def test_a_long_table_has_a_sensor_for_each_tag(read, form):
    lives, _ = read(LONG[form])
    assert (list(lives.units), lives.schema.time_unit) == (["A"], "1d")
    assert sensors(lives) == {"temp": [50, 51, 52], "vib": [2, -1, 4]}
    assert shown(lives) == ["2025-01-01", "2025-01-02", "2025-01-03"]


def test_files_are_units_only_if_they_cover_the_same_times(tmp_path):
    def write(name, days, tags):
        rows = [f"{tag},2025-01-0{day},{day}" for day in days for tag in tags]
        (tmp_path / name).write_text("\n".join(["tag,time,value", *rows]))

    write("early.csv", (1, 2), ["WT1_oil_temp", "WT2_oil_temp"])
    write("late.csv", (3, 4), ["WT1_oil_temp", "WT2_oil_temp"])
    lives = rul.read_lives(tmp_path)
    assert (list(lives.units), sensors(lives)) == (["WT1", "WT2"], {"oil_temp": [1, 2, 3, 4] * 2})
    for name in ("fan.csv", "pump.csv"):
        write(f"unit {name}", (1, 2), ["motor.temp", "bearing.temp"])
    assert list(rul.read_lives(tmp_path / "unit *").units) == ["unit fan", "unit pump"]


def test_a_model_of_wide_readings_reads_long_ones(read):
    wide, _ = read("asset,date,Vib\nA,2025-01-01,1\nA,2025-01-02,2\n")
    assert sensors(read(LONG["staggered"], wide.schema)[0]) == {"Vib": [2, -1, 4]}


def test_a_wide_table_may_have_a_name_and_a_value(read):
    lives, _ = read("asset,cycle,name,value\nA,1,pump,5\nA,2,pump,6\nB,1,fan,7\n")
    assert sensors(lives)["value"] == [5, 6, 7]


def test_status_words_are_missing_and_counted(read):
    cells = ["51%", "Bad", "I/O Timeout", "--", "", "Bad", "53%"]
    lives, notes = read("asset,cycle,load\n" + "".join(f"A,{n},{c}\n" for n, c in enumerate(cells)))
    assert sensors(lives) == {"load": [0.51, -1, -1, -1, -1, -1, 0.53]}
    assert "load: 4 cells are read as missing: 'Bad'" in notes


def test_repeated_rows_and_the_hour_that_comes_twice_are_merged(read):
    text = "asset,date,time,temp\nA,{0},01:00,1\nA,{0},02:00,2\nA,{0},02:00,{1}\nA,{0},03:00,5\n"
    assert sensors(read(text.format("2025-10-22", 2))[0]) == {"temp": [1, 2, 5]}
    lives, notes = read(text.format("2025-10-26", 4))
    assert sensors(lives) == {"temp": [1, 3, 5]}
    assert "an hour that came twice" in notes
    with pytest.raises(InputError, match=r"line 4: .* is also on line 3, with other readings"):
        read(text.format("2025-10-22", 4))


def test_an_asset_is_not_mistaken_for_its_plant(read):
    text = "unit,asset,cycle,temp\nU1,P1,1,1\nU1,P1,2,2\nU1,P2,3,1\n"
    assert list(read(text)[0].units) == ["P1", "P2"]
    assert list(read(text, unit="unit")[0].units) == ["U1"]
    with pytest.raises(InputError, match="either unit or asset"):
        read(text + "U2,P1,5,1\n")


@pytest.mark.parametrize(("one", "other"), [("1", "1.0"), ("wt06", "WT06"), ("WT6", "WT06")])
def test_ids_that_differ_only_in_case_or_zeros_are_refused(read, one, other):
    with pytest.raises(InputError, match=r"line 3: .* differs only in case or zeros"):
        read(f"asset,cycle,temp\n{one},1,1\n{other},2,2\n")
    events = {"asset": [other], "time": [2], "kind": ["failure"]}
    with pytest.raises(InputError, match="differs only in case or zeros"):
        read(f"asset,cycle,temp\n{one},1,1\n{one},2,2\n", events=events)


def test_ids_that_differ_otherwise_are_kept(read):
    assert len(read("asset,cycle,temp\n1.1,1,1\n1.10,1,2\n1.01,1,3\n10,1,4\n1,1,5\n")[0]) == 5


def test_logs_and_days_are_in_the_readings_zone(read):
    rows = [f"A,2025-01-0{day}T{hour}:00+09:00,{day}\n" for day in (1, 2, 3) for hour in ("06", 18)]
    events = {"asset": ["A"], "time": ["2025-01-02 20:00"], "kind": ["failure"]}
    lives, _ = read("asset,time,temp\n" + "".join(rows), events=events, period="1d")
    assert (sensors(lives), lives.starts.tolist()) == ({"temp": [1, 2, 3]}, [0, 2, 3])
    assert shown(lives)[-1] == "2025-01-03 18:00:00+09:00"
