"""What the search and a trials' server say to each other, as one line of JSON each."""

from __future__ import annotations

from ..._codec import Struct
from ..._journal.surroundings import NearbyNode
from ..._source.origin import Origin

# The outcomes of a trial.
SAME_FAILURE = "same failure"
OTHER_FAILURE = "other failure"
FAILED = "failed"
PASSED = "passed"
CRASHED = "crashed"
TIMED_OUT = "timed out"
INVALID = "invalid"  # The cut itself could not be made, which says nothing about the converter.
UNCHECKED = "unchecked"  # A verification cannot compare the artifact, and `detail` tells the user why.

END_WORKER = "end worker"  # The server itself answers this action.


class Offer(Struct):
    """A server's first message: the failure that it can repeat."""

    failure: str = ""  # Its span's id and its number there. It is empty for a call that the program may crash in.
    is_observed: bool = False  # Its node is known, and only a reproducer is wanted.
    pid: int = 0  # That of the program.
    seconds: float = 0.0  # The time allowed for trials.
    opts_out_of_sending: bool = False


class Request(Struct, omit_defaults=True):
    action: str  # "outline", "try", "order", "plan" or "describe".
    nodes: list[int] = []
    helpers: list[int] = []  # For "describe": more nodes that the reproducer needs.
    without_nodes: bool = False  # Tries only the inputs of these nodes.
    uses_outputs: bool = False
    switched_off: list[str] = []
    seconds: float = 0.0
    subject: str = ""  # For a verification: the artifact, as JSON. There are then more actions.
    least_error: float = 0.0  # The error of the outputs from which a trial counts as the same failure.
    wants_new_worker: bool = False


class NodeFacts(Struct):
    id: int | str
    op: str | None
    name: str | None
    origin: Origin
    input_types: list[str]
    remarks: list[str]
    surroundings: list[NearbyNode] = []


class Reply(Struct, omit_defaults=True):
    outcome: str = ""
    detail: str = ""  # The class of the exception, the signal, or why the trial is invalid.
    error: float | None = None  # That of the model's outputs, in a trial for wrong numbers.
    text: str = ""  # The answer to one of a verification's own actions.

    # An outline has these.
    nodes: list[int] = []
    suspects: list[int] = []
    switches: list[str] = []

    # A description has these. For a branch or a loop, `facts` has the nodes inside.
    facts: list[list[NodeFacts]] = []
    recipe: str = ""
    has_made_up_weights: bool = False
