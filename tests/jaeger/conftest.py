import pytest

from tests.support.servers import FREE_PORTS, jaeger_binary


@pytest.fixture
def up(shell):
    """Starts Jaeger through the command line, and returns its UI's address and the variable that `up` printed."""

    def start(*flags, **options):
        lines = shell.cli("up", "--binary", jaeger_binary(), *FREE_PORTS, *flags, **options).stdout.split()
        return lines[2], dict([lines[4].split("=")])

    yield start
    shell.cli("down")
