"""Tracing keeps nothing alive that would be freed without it."""

import asyncio
import gc
import weakref

import pytest

import otel_diag
from otel_diag import infra, logger
from otel_diag._api.context_stacks import Frame
from otel_diag._record.callsite import Callsite
from otel_diag._record.span import Span
from tests.support.programs import ON

CONTEXT = infra.DiagnosticContext("converter", "1")
DECORATORS = {
    "traced": otel_diag.traced,
    "step": otel_diag.step,
    "diagnose_call": otel_diag.diagnose_call(lambda: CONTEXT, infra.Rule("R1", "rule", "message")),
}


def count_of(cls):
    gc.collect()
    return sum(type(each) is cls for each in gc.get_objects())


@pytest.mark.parametrize("decorator", DECORATORS)
def test_an_object_that_holds_its_own_suspended_generator_is_freed(decorator, diag_spans):
    cleaned_up = []

    class Loader:
        def __init__(self):
            self.iterator = self.batches()
            next(self.iterator)

        @DECORATORS[decorator]
        def batches(self):
            try:
                yield 1
            finally:
                cleaned_up.append(True)

    with otel_diag.span("root"):
        loaders = [weakref.ref(Loader()) for _ in range(30)]
        gc.collect()
        assert (len(cleaned_up), [each for each in loaders if each()]) == (30, [])
    assert len(diag_spans) == (1 if decorator == "step" else 31)


def test_an_object_that_holds_its_own_suspended_async_generator_is_freed(diag_spans):
    class Loader:
        @otel_diag.traced
        async def batches(self):
            yield 1

    async def main():
        loader = Loader()
        loader.iterator = loader.batches()
        await anext(loader.iterator)
        reference = weakref.ref(loader)
        del loader
        gc.collect()
        return reference()

    assert asyncio.run(main()) is None


@pytest.mark.full
def test_a_task_that_schedules_its_successor_leaves_no_chain(diag_spans):
    counts = []

    @otel_diag.traced
    async def poll(left, done):
        with logger.loggingContext(logger.BasicLoggingContext.GLOBAL):
            if left == 0:
                counts.extend([count_of(Span), count_of(Frame)])
                return done.set()
            tasks.add(task := asyncio.create_task(poll(left - 1, done)))
            task.add_done_callback(tasks.discard)
            await asyncio.sleep(0)

    async def main():
        await poll(300, done := asyncio.Event())
        await done.wait()

    tasks = set()
    before = [count_of(Span), count_of(Frame)]
    asyncio.run(main())
    assert counts[0] - before[0] < 20 and counts[1] - before[1] < 20


@pytest.mark.full
def test_a_closure_that_is_decorated_for_each_request_leaves_nothing_behind(shell, http):
    source = """
        import gc, sys, otel_diag
        def handle(request):
            @otel_diag.traced
            def work(n): return request + n
            work(1)
        def blocks_after(count):
            for request in range(count): handle(request)
            otel_diag.flush(60)
            gc.collect()
            return sys.getallocatedblocks()
        print(blocks_after(200), *(blocks_after(6000) for _ in range(4)))
    """
    _, *blocks = map(int, shell.python(source, env=ON | http.env).stdout.split())
    # One object for each request would add 18,000 between the first count and the last, and a Callsite is several.
    assert blocks[-1] - blocks[0] < 18_000 * 3


def test_a_callsite_is_freed_with_its_function(diag_spans):
    before = count_of(Callsite)
    for _ in range(50):
        otel_diag.traced(lambda: None)()
    assert count_of(Callsite) <= before + 1
