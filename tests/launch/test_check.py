"""`maintlog check`, and what every command says of its columns."""

import pytest

import maintlog
from maintlog import fleet

KINDS = {
    "readings": "asset,cycle,type,temp\nA,1,x,5\nA,2,x,6\n",
    "events": "ASSETNUM,WORKTYPE,REPORTDATE\nA,CM,2025-01-01\nA,CM,2025-03-01\n",
    "failures": "datetime,machineID,failure\n2025-01-01,1,comp1\n2025-03-01,1,comp1\n",
    "alarms": "datetime,machineID,errorID\n2025-01-01,1,error1\n",
    "assets": "asset,x,y,advance,pm_cost,cm_cost,downtime_cost\nA,0,0,0.1 0.2,1,5,1\n",
    "status": "asset,status\n",
    "crews": "id,at\nAnn,A\n",
    "crews for routes": "id,home,shift_start\nAnn,HQ,08:00\n",
    "stops": "id,lat,lon,service (min)\nHQ,51,5,0\nA,51.1,5,20\n",
    "matrix": ",A,B,C\nA,0,1,2\nB,1,0,3\nC,2,3,0\n",
    "distances": "from,to,km\nA,B,3\nB,A,4\n",
    "track log": "section,time,measurement,action\na,0,-0.1,2\na,1,-0.2,\n",
    "track costs": "action,good,poor\nnothing,0,9\nrenew,3,4\n",
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_table_is_recognised_and_all_its_columns_are_used(tmp_path, kind):
    (file := tmp_path / "export.csv").write_text(KINDS[kind])
    (checked,) = maintlog.check(file).files
    assert (checked.kind, checked.unused) == (kind, [])


def test_it_finds_the_lives_gaps_and_faults_of_a_farm(answer, command, tmp_path):
    files = fleet.simulate_wind_farm(tmp_path)
    header, *rows = files["history"].read_text().splitlines()
    rows[500] = rows[500].rpartition(",")[0] + ",-999"
    rows[600] = rows[600].rpartition(",")[0] + ",Bad"
    del rows[20:30]
    files["history"].write_text("\n".join([header, *rows]))
    line = "check history.csv events.csv sites.csv plant.toml --column ignore=wind"
    result = answer(line)
    assert [one["kind"] for one in result["files"]] == ["readings", "events", "sites", "network"]
    history = result["files"][0]
    assert (history["used"]["turbine"], history["unused"]) == ("unit", ["wind"])
    found = history["found"]
    assert found["failures"] == files["events"].read_text().count("failure")
    assert [found[key] for key in ("step", "gaps", "missing", "faults")] == ["1d", 1, 1, 1]
    assert any("the longest gap is that of WT01" in note for note in result["notes"])
    assert "particles (-999 of WT0" in command(line)[1]


def test_every_command_accounts_for_its_columns(answer, command, tmp_path):
    rows = [
        "Plant,state,periods,remark",
        "boiler,failed,0,",
        "chiller,alert,4,",
        "crane,healthy,9,",
    ]
    (tmp_path / "now.csv").write_text("\n".join(rows))
    line = "dispatch next plant.toml now.csv --policy reactive"
    assert "--column" in command(line)[2]
    result = answer(f"{line} --column asset=Plant")
    used = {"Plant": "asset", "state": "status", "periods": "periods"}
    assert result["tables"] == [{"file": "now.csv", "used": used, "unused": ["remark"]}]
    assert "now.csv: unused: remark" in result["notes"]
    status, output, errors = command(f"{line} --column asset=Plant --column periods=Age")
    assert (status, output, "no table has the column 'Age'" in errors) == (2, "", True)
