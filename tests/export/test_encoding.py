from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otel_diag._journal import records as r
from otel_diag._journal.assembler import Assembler
from otel_diag._journal.deaths import Death
from otel_diag._journal.spans import BoundedSpan
from otel_diag._shipping import encoding
from otel_diag._shipping.readable import readable

texts = st.text(max_size=8) | st.sampled_from(["é" * 70, "x" * 20_000])
integers = st.integers(-(2**63), 2**63 - 1)
scalars = texts | integers | st.booleans() | st.floats(allow_nan=False, allow_infinity=False)
keys = st.sampled_from(["a", "diag.kind", "diag.arg.x", "é" * 80, "error.type"])
attributes = st.dictionaries(keys, scalars | st.lists(texts, max_size=3) | st.lists(integers, max_size=3), max_size=4)
times, limit = st.integers(0, 2**63 - 1), st.none() | st.integers(0, 3)
SPAN, TRACE = b"span-id!", b"the trace's id.."
arguments = st.lists(st.none() | scalars, max_size=2)
middles = st.one_of(
    st.builds(r.Set, st.just(SPAN), attributes),
    st.builds(r.Event, st.just(SPAN), times, texts, attributes),
    st.builds(r.Step, st.just(SPAN), st.just(1), times, st.just(0), arguments, st.none() | attributes),
    st.builds(r.StepEnd, st.just(SPAN), st.just(1), st.none() | scalars, st.none()),
    st.builds(r.Status, st.just(SPAN), st.integers(0, 2), texts),
    st.builds(r.Link, st.just(SPAN), st.just(TRACE), st.just(b"a target"), attributes),
    st.builds(r.Drop, st.just(SPAN), st.integers(0, 300)),
)


@st.composite
def spans(draw):
    limits = draw(st.none() | st.builds(r.Limits, limit, limit, limit, limit))
    parent, state = draw(st.sampled_from([None, b"a parent"])), draw(st.sampled_from([None, "a=b,c=d"]))
    records = [
        r.Process(r.ProcessInfo(resource=draw(attributes), limits=limits, version="1"), 0, 0),
        r.Site(0, draw(texts), draw(attributes), ["diag.arg.x", "diag.arg.y"]),
        r.Start(
            SPAN, draw(times), 0, TRACE, parent, draw(st.integers(0, 15)), None, draw(arguments), trace_state=state
        ),
        *draw(st.lists(middles, max_size=5)),
        *draw(st.lists(st.builds(r.End, st.just(SPAN), times, st.none() | scalars), max_size=1)),
    ]
    assembler = Assembler(BoundedSpan)
    return (list(assembler.finished(records)) or assembler.unfinished(Death("SIGSEGV")))[0]


def comparable(request):
    """Without the order of attributes, which means nothing, and the flags, which old encoders leave out."""
    (resource,) = request.resource_spans
    (span,) = resource.scope_spans[0].spans
    for holder in (resource.resource, span, *span.events, *span.links):
        holder.attributes.sort(key=lambda each: each.key)
    if not HAS_FLAGS:
        for holder in (span, *span.links):
            holder.ClearField("flags")
    return request


def official(span):
    return encode_spans([readable(span)])


def ours(span):
    return ExportTraceServiceRequest.FromString(encoding.encode_request(span.process, [encoding.encode_span(span)]))


def simple_span():
    records = [r.Start(SPAN, 1, 0, TRACE, None, 1, None, []), r.End(SPAN, 2, None)]
    return next(Assembler(BoundedSpan).finished(records))


HAS_FLAGS = bool(official(simple_span()).resource_spans[0].scope_spans[0].spans[0].flags)


@given(spans())
def test_our_encoding_decodes_to_the_official_one(span):
    assert comparable(ours(span)) == comparable(official(span))
