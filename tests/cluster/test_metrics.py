"""The metrics, alerts and dashboard, against promtool and a real Prometheus."""

import json
import socket
import subprocess
import threading
from contextlib import suppress
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from harness.apps import ROOT
from harness.cluster import ClusterUser, sandbox
from harness.user import User, wait_until
from perflow.store.paths import own_name

RULES = ROOT / "site-config/prometheus-rules.yml"
HEALTHY = {
    "perflow_status_timestamp_seconds": "0+600x60",
    "perflow_unreadable_users": 0,
    "perflow_silent_nodes": 0,
    'perflow_steps{outcome="profiled automatically"}': 1000,
    'perflow_steps{outcome="failed to start"}': 5,
    "perflow_samples": 10**6,
    "perflow_lost_samples": 100,
    "perflow_job_cpu_seconds": 10**5,
    'perflow_overhead_cpu_seconds{part="observer"}': 100,
    "perflow_steps_in_spools": 0,
    "perflow_oldest_waiting_run_seconds": 1800,
    "perflow_users_at_cap": 0,
}
FAULTS = {
    "PerFlowMetricsStale": {"perflow_status_timestamp_seconds": 0},
    "PerFlowUsersUnreadable": {"perflow_unreadable_users": 1},
    "PerFlowNodesSilent": {"perflow_silent_nodes": 2},
    "PerFlowStepsUnprofiled": {'perflow_steps{outcome="failed to start"}': 20},
    "PerFlowSamplesLost": {"perflow_lost_samples": 20_000},
    "PerFlowOverheadHigh": {'perflow_overhead_cpu_seconds{part="observer"}': 2000},
    "PerFlowDeliveryBehind": {"perflow_steps_in_spools": 3},
    "PerFlowProcessingBehind": {"perflow_oldest_waiting_run_seconds": 20_000},
    "PerFlowUsersAtCap": {"perflow_users_at_cap": 1},
}


def program(name):
    if not (path := ROOT / ".cache/prometheus/usr/bin" / name).exists():
        pytest.skip("Prometheus is not unpacked")
    return path


def values(text):
    samples = (each for family in text_string_to_metric_families(text) for each in family.samples)
    return {
        each.name + "".join(f'{{{k}="{v}"}}' for k, v in each.labels.items()): each.value
        for each in samples
    }


@pytest.fixture(scope="module")
def site(tmp_path_factory, apps):
    """A user, and their metrics without and with names."""
    user = User(tmp_path_factory.mktemp("metrics"))
    with sandbox(user) as environment:
        cluster = ClusterUser(user.folder, environment)
        cluster.srun("-c2", "--perflow", "sh", "-c", f"{apps.split} 0.3; sleep 3")
        cluster.srun("true")
        cluster.perflow("list")
        status = "site", "status", "--format=prometheus"
        return user, cluster.perflow(*status).stdout, cluster.perflow(*status, "--by-user").stdout


def test_the_metrics_agree_with_sql_and_name_nobody_unasked(site):
    user, text, named = site
    for each in (text, named):
        subprocess.run([program("promtool"), "check", "metrics"], input=each, text=True, check=True)
    assert "user=" not in text
    assert f'user="{own_name()}"' in named
    found = values(text)
    assert HEALTHY.keys() <= found.keys()
    assert found['perflow_steps{outcome="not asked for"}'] == 1
    assert found["perflow_samples"] == user.value("select samples from runs")
    kind, cost = user.row(
        "select findings.kind, cost_s * cpus_allocated from findings join runs using (run_id) "
        "where cost_s > 0 order by 2 desc limit 1"
    )
    assert found[f'perflow_wasted_core_seconds{{kind="{kind}"}}'] == pytest.approx(cost)


def test_each_alert_fires_for_its_fault_alone(tmp_path):
    def case(series, firing):
        given = {k: v if isinstance(v, str) else f"{v}+0x60" for k, v in series.items()}
        expected = [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in firing]
        asked = 'count by (alertname) (ALERTS{alertstate="firing"})'
        return {
            "interval": "10m",
            "input_series": [{"series": name, "values": text} for name, text in given.items()],
            "promql_expr_test": [{"expr": asked, "eval_time": "9h", "exp_samples": expected}],
        }

    (group,) = yaml.safe_load(RULES.read_text())["groups"]
    assert [rule["alert"] for rule in group["rules"]] == list(FAULTS)
    cases = [case(HEALTHY, []), case({}, ["PerFlowMetricsStale"])]
    cases += [case(HEALTHY | fault, [name]) for name, fault in FAULTS.items()]
    tests = {"rule_files": [str(RULES)], "evaluation_interval": "10m", "tests": cases}
    (tmp_path / "tests.yml").write_text(yaml.safe_dump(tests))
    subprocess.run([program("promtool"), "check", "rules", RULES], check=True)
    subprocess.run([program("promtool"), "test", "rules", tmp_path / "tests.yml"], check=True)


def test_each_query_of_the_dashboard_finds_data(site, tmp_path):
    (tmp_path / "metrics.txt").write_text(site[1])
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    scrape = {"job_name": "node", "metrics_path": "/metrics.txt", "scrape_interval": "1s"}
    scrape["static_configs"] = [{"targets": [f"127.0.0.1:{server.server_port}"]}]
    (tmp_path / "config.yml").write_text(yaml.safe_dump({"scrape_configs": [scrape]}))
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"

    def ask(query):
        url = f"http://{address}/api/v1/query?{urlencode({'query': query})}"
        with suppress(OSError), build_opener(ProxyHandler({})).open(url) as answer:
            return [float(row["value"][1]) for row in json.load(answer)["data"]["result"]]
        return []

    options = (
        "--config.file=config.yml",
        "--storage.tsdb.path=data",
        f"--web.listen-address={address}",
    )
    with subprocess.Popen([program("prometheus"), *options], cwd=tmp_path) as prometheus:
        try:
            wait_until(lambda: ask("perflow_users_at_cap"))
            panels = json.loads((ROOT / "site-config/grafana-dashboard.json").read_text())["panels"]
            answers = {panel["title"]: ask(panel["targets"][0]["expr"]) for panel in panels}
        finally:
            prometheus.kill()
            server.shutdown()
    assert [title for title, found in answers.items() if not (found and min(found) >= 0)] == []
    assert answers["Steps profiled"] == [0.5]
