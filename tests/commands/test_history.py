import json
import sys

import pytest

from harness.steal import timed, timing

pytestmark = pytest.mark.undisturbed


def history(user, *arguments):
    return json.loads(user.perflow("history", *arguments, "--format=json").stdout)


def test_a_step_is_found_with_its_cause_and_what_changed(user):
    app = "nap.py"
    (user.folder / app).write_text("import os, time; time.sleep(float(os.environ['OMP_NAP']))")
    nap = sys.executable, "-S", app
    user.profile(*nap, "another setup", env={"OMP_NAP": 0})
    for seconds in (0.2, 0.2, 0.2, 0.5, 0.5, 0.5):
        user.profile(*nap, env={"OMP_NAP": seconds})
    user.execute("perflow", "run", "--", "sh", "-c", 'exec "$@" 2>/dev/null', "sh", *nap, code=1)
    result = history(user, app)
    with timing():
        assert len(result["steps"]) == 1
    (step,) = result["steps"]
    assert (len(result["runs"]), step["run_id"]) == (6, result["runs"][3]["run_id"])
    assert (step["causes"][0]["kind"], step["causes"][0]["delta_s"]) == (
        "blocked",
        timed(0.3, rel=0.15),
    )
    assert {"kind": "environment", "name": "OMP_NAP", "a": ["0.2"], "b": ["0.5"]} in step["changes"]
    assert result["level_s"] == timed(0.52, abs=0.05)
    assert step["run_id"] in user.perflow("history", app).stdout
    assert app in user.perflow("history", "unknown", code=1).stderr
    (row,) = json.loads(user.perflow("sql", "--name", "regressions", "--format=json").stdout)
    assert (row["app"], row["now_s"] - row["before_s"]) == (app, timed(0.3, rel=0.15))


def test_a_lasting_change_of_threads_is_a_step_with_that_cause(user):
    (user.folder / "team.py").write_text(
        "import os, threading, time\n"
        "for _ in range(int(os.environ['THREADS'])):\n"
        "    threading.Thread(target=time.sleep, args=[float(os.environ['EACH_S'])]).start()"
    )
    for threads, each_s in ((3, 0.05), (2, 0.2), (2, 0.2), (1, 0.4), (3, 0.05), (1, 0.4)):
        user.profile(sys.executable, "-S", "team.py", env={"THREADS": threads, "EACH_S": each_s})
    result = history(user, "team.py")
    # The runs of three threads came back, so no other setup had taken their place.
    (step,) = result["steps"]
    before, after = step["threads"]
    assert (before - after, step["ranks"], len(result["runs"])) == (1, None, 4)
    assert step["run_id"] == result["runs"][2]["run_id"]
    text = user.perflow("history", result["app"]).stdout
    assert f"when threads went from {before} to {after}" in text
