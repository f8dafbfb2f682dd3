"""Describes the job of GitHub Actions or GitLab in which this process runs, in OpenTelemetry's conventions."""

from __future__ import annotations

import os
import re

# Each attribute has templates over the system's variables. The first counts whose variables are all set.
_GITHUB = {
    "cicd.pipeline.name": ["{GITHUB_WORKFLOW}"],
    "cicd.pipeline.run.id": ["{GITHUB_RUN_ID}"],
    "cicd.pipeline.run.url.full": ["{GITHUB_SERVER_URL}/{GITHUB_REPOSITORY}/actions/runs/{GITHUB_RUN_ID}"],
    "cicd.pipeline.task.name": ["{GITHUB_JOB}"],
    "cicd.worker.name": ["{RUNNER_NAME}"],
    "vcs.provider.name": ["github"],
    "vcs.owner.name": ["{GITHUB_REPOSITORY_OWNER}"],
    "vcs.repository.name": ["{GITHUB_REPOSITORY}"],
    "vcs.repository.url.full": ["{GITHUB_SERVER_URL}/{GITHUB_REPOSITORY}"],
    "vcs.ref.head.name": ["{GITHUB_HEAD_REF}", "{GITHUB_REF_NAME}"],
    "vcs.ref.head.revision": ["{GITHUB_SHA}"],
    "vcs.ref.head.type": ["{GITHUB_REF_TYPE}"],
    "vcs.ref.base.name": ["{GITHUB_BASE_REF}"],
}
_GITLAB = {
    "cicd.pipeline.name": ["{CI_PIPELINE_NAME}", "{CI_PROJECT_PATH}"],
    "cicd.pipeline.run.id": ["{CI_PIPELINE_ID}"],
    "cicd.pipeline.run.url.full": ["{CI_PIPELINE_URL}"],
    "cicd.pipeline.task.name": ["{CI_JOB_NAME}"],
    "cicd.pipeline.task.run.id": ["{CI_JOB_ID}"],
    "cicd.pipeline.task.run.url.full": ["{CI_JOB_URL}"],
    "cicd.worker.id": ["{CI_RUNNER_ID}"],
    "vcs.provider.name": ["gitlab"],
    "vcs.owner.name": ["{CI_PROJECT_NAMESPACE}"],
    "vcs.repository.name": ["{CI_PROJECT_NAME}"],
    "vcs.repository.url.full": ["{CI_PROJECT_URL}"],  # CI_REPOSITORY_URL holds the job's token.
    "vcs.ref.head.name": ["{CI_COMMIT_REF_NAME}"],
    "vcs.ref.head.revision": ["{CI_COMMIT_SHA}"],
    "vcs.ref.base.name": ["{CI_MERGE_REQUEST_TARGET_BRANCH_NAME}"],
    "vcs.change.id": ["{CI_MERGE_REQUEST_IID}"],
}


def job_attributes() -> dict[str, str]:
    """Empty outside those two systems."""
    if os.environ.get("GITHUB_ACTIONS") == "true":
        attributes = _filled(_GITHUB)
        if name := attributes.get("vcs.repository.name"):
            attributes["vcs.repository.name"] = name.rpartition("/")[2]
        if (reference := os.environ.get("GITHUB_REF", "")).startswith("refs/pull/"):
            attributes["vcs.change.id"] = reference.split("/")[2]
        return attributes
    if os.environ.get("GITLAB_CI") == "true":
        return _filled(_GITLAB) | {"vcs.ref.head.type": "tag" if os.environ.get("CI_COMMIT_TAG") else "branch"}
    return {}


def _filled(templates_by_key: dict[str, list[str]]) -> dict[str, str]:
    attributes: dict[str, str] = {}
    for key, templates in templates_by_key.items():
        for template in templates:
            if all(os.environ.get(name) for name in re.findall(r"{(\w+)}", template)):
                attributes.setdefault(key, template.format_map(os.environ))
    return attributes
