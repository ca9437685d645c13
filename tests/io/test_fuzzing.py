"""Every reader gives a result or a refusal, whatever is done to its file; and keeps its limits."""

import contextlib
import io
import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maintlog import InputError, dispatch, railway, routing, rul
from maintlog.dispatch.problem.status import read_status
from maintlog.fleet.inputs.clock import Clock
from maintlog.fleet.inputs.crews import load_crew
from maintlog.fleet.inputs.sites import load_sites
from maintlog.io.config import as_dict
from maintlog.railway.pomdp.costs import load_costs
from maintlog.routing.problem.building import make_problem
from maintlog.rul.data.work_orders import LogClock, read_entries
from maintlog.rul.evaluation import _read_truth

NETWORK = dispatch.load_network("M2-Q2Q3-C1")
TRACK = railway.load_problem(None)
COSTS = "pm_cost,cm_cost,downtime_cost"
np.savez(SET := io.BytesIO(), coords=np.ones((1, 3, 2)), demand=[[0, 1, 1]], capacity=2)

READERS = {
    "readings.csv": (
        "unit,cycle,heat,oil,failed,RUL\na,1,2.5,thin,0,1\na,2,3,thick,1,0\nb,1,,thin,0,\n",
        rul.read_lives,
    ),
    "dated.csv": (
        "asset;date;heat\na;13/01/2026 08:00;1,5\na;14/01/2026 08:00;2\n",
        lambda file: rul.read_lives(file, rul.Layout(period="1d")),
    ),
    "cmapss.txt": ("".join(f"1 {cycle}{' 0.5' * 24}\n" for cycle in (1, 2)), rul.read_lives),
    "events.csv": (
        "asset,time,kind\na,2026-01-13,failure\nb,2026-02-01,preventive\n",
        lambda file: read_entries(file, None, {}, LogClock(dated=True)),
    ),
    "truth.txt": ("5\n7\n", lambda file: _read_truth(file, np.array(["a", "b"]))),
    "sites.csv": (
        f"asset,lat,lon,{COSTS},pm_time\na,52,5,1,5,2,1\nb,53,6,1,5,2,2\n",
        lambda file: load_sites(file, 10, 0.0),
    ),
    "crews.csv": (
        "id,at,free_from\nx,M1,\ny,M2,2026-01-13\n",
        lambda file: load_crew(file, 1, NETWORK, Clock(0.0, True, 86_400, 1, "days")),
    ),
    "status.csv": (
        "asset,status,periods\nM1,alert,3\nM2,failed,\n",
        lambda file: read_status(file, NETWORK),
    ),
    "assets.csv": (
        f"asset,x,y,advance,{COSTS}\na,0,0,0.1 0.3,1,5,2\n",
        lambda file: dispatch.load_network(file, speed=1),
    ),
    "network.toml": (
        "travel = [[0]]\nstart = 'a'\n[[assets]]\nname = 'a'\n"
        "advance = [0.1, { pmf = [0.5, 0.5] }]\n"
        + "".join(f"{name} = 1\n" for name in COSTS.split(",")),
        dispatch.load_network,
    ),
    "stops.csv": (
        "id,x,y,demand,service,depot\na,0,0,,,1\nb,1,2,3,0.5,0\n",
        lambda file: make_problem(routing.read_stops(file), capacity=5, speed=1, shift=9),
    ),
    "matrix.csv": (",a,b\na,0,1\nb,2,0\n", lambda file: routing.read_stops(file, matrix=True)),
    "stops.vrp": (
        "TYPE: CVRP\nDIMENSION: 2\nCAPACITY: 5\nEDGE_WEIGHT_TYPE: EUC_2D\nNODE_COORD_SECTION\n"
        "1 0 0\n2 3 4\nDEMAND_SECTION\n1 0\n2 1\nDEPOT_SECTION\n1\n-1\nEOF\n",
        lambda file: make_problem(routing.read_stops(file)),
    ),
    "stops.atsp": (
        "DIMENSION: 2\nEDGE_WEIGHT_TYPE: EXPLICIT\nEDGE_WEIGHT_FORMAT: FULL_MATRIX\n"
        "EDGE_WEIGHT_SECTION\n0 1\n2 0\n",
        routing.read_stops,
    ),
    "set.npz": (SET.getvalue(), routing.load_dataset),
    "track.csv": (
        "section,time,measurement,action\na,1,-0.1,tamping\na,2,-0.2,0\na,3,-0.3,\n",
        lambda file: railway.read_log(file, TRACK.actions),
    ),
    "track.json": (json.dumps(as_dict(TRACK)), railway.load_problem),
    "costs.csv": ("action,good,bad\nnothing,0,9\nrenew,3,4\n", load_costs),
}
PIECES = [
    *b'09-.,;"\n \t\x00\xff[{=:e',
    *["nan", "inf", "1e999", "-1", "99999999999999999999", "1e-320", "²", "é"],
]
EDITS = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 12), st.sampled_from(["", *PIECES])), max_size=4
)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", READERS)
@given(edits=EDITS)
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, name, edits):
    content, read = READERS[name]
    content = bytearray(content.encode() if isinstance(content, str) else content)
    for where, length, piece in edits:
        start = int(where * len(content))
        content[start : start + length] = piece.encode() if isinstance(piece, str) else [piece]
    (file := tmp_path_factory.getbasetemp() / name).write_bytes(content)
    with contextlib.suppress(InputError) if edits else contextlib.nullcontext():
        assert read(file) is not None


@pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's peak memory")
def test_each_limit_is_refused_in_little_memory(tmp_path):
    def table(name, header, row, count):
        (tmp_path / name).write_text(header + "".join(f"\n{one},{row}" for one in range(count)))

    table("stops.csv", "id,x,y", "1,2", 20_001)
    table("assets.csv", f"asset,x,y,advance,{COSTS}", "0,0,0.1 0.1,1,2,3", 5001)
    table("many.csv", f"asset,x,y,advance,{COSTS}", "0,0,0.1 0.1,1,2,3", 30)
    table("matrix.csv", ",".join(["", *map(str, range(6000))]), "1", 3)
    (tmp_path / "huge.tsp").write_text("DIMENSION: 1000000000\nEDGE_WEIGHT_TYPE: EUC_2D")
    (tmp_path / "rows.csv").write_text("unit,cycle,heat\n" + "1,2,3\n" * 20_000_001)
    lines = [
        "route solve stops.csv",
        "route solve huge.tsp",
        "route solve matrix.csv --matrix",
        "dispatch evaluate assets.csv --speed 1",
        "dispatch solve many.csv --speed 1",
        "backtest --history rows.csv --sites assets.csv",
        "rul train rows.csv",
    ]
    program = f"""
from maintlog.launch.main import main, parse
assert all(main(parse(["maintlog", *line.split()])) == 2 for line in {lines})
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert ["limit" in line for line in done.stderr.splitlines()] == [True] * len(lines)
    assert int(done.stdout) < 1_000_000
