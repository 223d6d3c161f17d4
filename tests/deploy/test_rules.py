import re
import subprocess

import yaml

from tests.support import ROOT, program

FOLDER = ROOT / "deploy/prometheus"
GROUPS = yaml.safe_load((FOLDER / "rules.yml").read_text())["groups"]
RULES = {rule["alert"]: rule for group in GROUPS for rule in group["rules"]}


def test_the_rules_pass_their_promtool_tests():
    command = [program("promtool"), "test", "rules", FOLDER / "rules.test.yml"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_rule_is_tested_both_quiet_and_firing():
    quiet, firing = set(), set()
    for test in yaml.safe_load((FOLDER / "rules.test.yml").read_text())["tests"]:
        for case in test.get("alert_rule_test", []):
            (firing if case.get("exp_alerts") else quiet).add(case["alertname"])
        for case in test.get("promql_expr_test", []):
            if case["exp_samples"]:
                firing.update(re.findall(r'alertname="(\w+)", alertstate="firing"', case["expr"]))
    assert quiet == firing == set(RULES)


def test_every_rule_links_to_a_runbook_that_states_its_severity():
    text = (ROOT / "docs/monitoring.md").read_text()
    runbooks = dict(re.findall(r"^### (Flowsieve\w+)\n\n\*\*(\w+)", text, re.M))
    assert runbooks == {name: rule["labels"]["severity"].title() for name, rule in RULES.items()}
    for name, rule in RULES.items():
        assert rule["annotations"]["runbook"] == f"docs/monitoring.md#{name.lower()}"
        assert rule["annotations"]["summary"] and rule["annotations"]["description"]


def test_routing_names_only_alerts_that_exist():
    text = (ROOT / "deploy/alertmanager/alertmanager.yml").read_text()
    assert set() < set(re.findall(r"Flowsieve\w+", text)) <= set(RULES)
