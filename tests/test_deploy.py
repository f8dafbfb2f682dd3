import re
import shutil
import sys
from pathlib import Path

import pytest
import yaml

from otel_diag._jaeger.docker import IMAGE
from tests.support.environments import ROOT
from tests.support.programs import python_of
from tests.support.servers import collector_binary, jaeger_binary

pytestmark = pytest.mark.full
CONFIGS = sorted([*ROOT.glob("collector/*.yaml"), *ROOT.glob("deploy/kubernetes/config/*.yaml")])


def tool(name):
    return Path(python_of("python-3.8-and-tools")).with_name(name)


@pytest.mark.parametrize("config", CONFIGS, ids=lambda path: str(path.relative_to(ROOT)))
def test_the_real_binaries_accept_each_configuration_and_refuse_a_broken_copy(config, shell):
    binary, env = jaeger_binary() if "jaeger" in config.name else collector_binary(), {"QUEUE_DIR": shell.folder}
    shell.run(binary, "validate", "--config", config, env=env)
    shell.run(
        binary,
        "validate",
        "--config",
        shell.write(config.read_text().replace(" endpoint:", " end:"), "bad.yaml"),
        env=env,
        code=1,
    )


@pytest.mark.parametrize("workflow", [".github/workflows/ci.yml", "docs/how-to/ci.md"])
def test_actionlint_accepts_the_workflow_and_refuses_a_broken_copy(workflow, shell):
    text = (ROOT / workflow).read_text().rpartition("```yaml\n")[2].partition("```")[0]
    shell.run(tool("actionlint"), shell.write(text, "good.yml"))
    shell.run(tool("actionlint"), shell.write(text.replace("${{ github.", "${{ gitub."), "bad.yml"), code=1)


def test_the_pre_commit_configuration_is_valid(shell):
    shell.run(sys.executable, "-m", "pre_commit", "validate-config", ROOT / ".pre-commit-config.yaml")


def test_compose_uses_the_bundled_files_on_loopback(shell):
    services = yaml.safe_load(
        shell.run(tool("docker-compose"), "-f", ROOT / "deploy/compose/compose.yaml", "config").stdout
    )["services"]
    assert services["jaeger"]["image"] == IMAGE
    for name in ("jaeger", "collector"):
        assert {port["host_ip"] for port in services[name]["ports"]} == {"127.0.0.1"} and services[name]["healthcheck"][
            "test"
        ]
        assert Path(services[name]["volumes"][0]["source"]) == ROOT / "collector" / f"{name}.yaml"
    mounted = {each["target"]: each["source"] for each in services["jaeger"]["volumes"]}
    assert Path(mounted[services["jaeger"]["environment"]["JAEGER_UI_CONFIG"]]) == ROOT / "collector" / "jaeger-ui.json"


def test_the_clusters_ui_is_the_bundled_one_with_a_search_as_long_as_its_own_retention():
    (days,) = re.findall(r"KEEP_DAYS=(\d+)", (ROOT / "deploy/kubernetes/kustomization.yaml").read_text())
    bundled = (ROOT / "collector/jaeger-ui.json").read_text()
    expected = bundled.replace('"30', f'"{days}').replace("4w", f"{int(days) // 7}w")
    # OpenSearch would look for an index for each day of that range. The cluster's UI works it out from `lookback`.
    expected = re.sub(r"&start=\d+&end=\d+", "", expected)
    assert (ROOT / "deploy/kubernetes/config/jaeger-ui.json").read_text() == expected


@pytest.mark.parametrize("folder", ["deploy/kubernetes", "deploy/kubernetes/job"])
def test_the_manifests_build_fit_the_schema_and_are_locked_down(folder, shell):
    text = shell.run(tool("kustomize"), "build", ROOT / folder).stdout
    validate = [shutil.which("kubernetes-validate", path=Path(sys.executable).parent), "--strict"]
    shell.run(*validate, shell.write(text, "all.yaml"))
    shell.run(*validate, shell.write(text.replace("runAsNonRoot", "runAsNobody"), "bad.yaml"), code=1)
    for each in yaml.safe_load_all(text):
        assert each["kind"] not in ("Ingress", "Secret") and each.get("spec", {}).get("type") is None
        spec = each.get("spec", {})
        if pod := spec.get("jobTemplate", {}).get("spec", spec).get("template", {}).get("spec"):
            (container,) = pod["containers"]
            assert pod["securityContext"]["runAsNonRoot"] and set(container["resources"]["limits"]) == {"cpu", "memory"}
            assert container["image"].rpartition(":")[2][0].isdigit()
            assert "Job" in each["kind"] or {"readinessProbe", "livenessProbe"} <= set(container)
