"""The script that `doctor --python` runs in that Python, after the bootstrap has had its turn there.

It appends its findings to a file as it goes, each a line of JSON, since importing a tool may crash. That Python may be
of any version, so this file keeps to syntax that every version can parse.
"""

import json
import os
import sys


def report(*finding):  # type: (*object) -> None
    with open(sys.argv[1], "a") as file:
        file.write(json.dumps(finding) + "\n")


def main():  # type: () -> None
    report("python", sys.version.split()[0])
    package = sys.modules.get("otel_diag")
    if package is None:
        return
    is_lent = getattr(package.__spec__, "loader_state", None) == "lent"
    report("copy", None if is_lent else [package.__version__, os.path.dirname(package.__file__ or "")])
    try:
        from otel_diag._doctor import setup
    except ImportError:
        return  # Its own otel_diag is of a release that keeps these checks elsewhere.
    for name in setup.integration_names(sys.argv[2:]):
        report("checking", name)
        report("integration", setup.integration_row(name))
    report("checking", None)


if __name__ == "__main__":
    main()
