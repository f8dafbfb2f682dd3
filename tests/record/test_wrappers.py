import asyncio
import contextlib
import functools
import gc
import inspect
import pickle
import sys
import typing
import weakref

import pytest
from hypothesis import given
from hypothesis import strategies as st

import otel_diag
from otel_diag import diagnose_call, diagnose_step, infra, span, traced
from tests.support.programs import failed, is_child, one

context = infra.DiagnosticContext("tests", "1")
DECORATORS = {
    "traced": traced,
    "step": otel_diag.step,
    "diagnose_call": diagnose_call(lambda: context, infra.Rule("r", "r", "")),
    "diagnose_step": diagnose_step(lambda: context),
}
every_decorator = pytest.mark.parametrize("decorate", DECORATORS.values(), ids=DECORATORS)
span_decorators = pytest.mark.parametrize(
    "decorate", [traced, DECORATORS["diagnose_call"]], ids=["traced", "diagnose_call"]
)


def plain(n: int, *, k: "str" = "") -> float:
    """Doc."""


async def coroutine(n: int) -> float: ...


def generator(n: int) -> typing.Iterator[int]:
    yield n


async def async_generator(n: int) -> typing.AsyncIterator[int]:
    yield n


@traced
def pickled(): ...


@every_decorator
@pytest.mark.parametrize("function", [plain, coroutine, generator, async_generator])
def test_kind_signature_and_hints_are_kept(decorate, function):
    checks = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction, inspect.signature)
    for check in (*checks, inspect.getfullargspec, typing.get_type_hints, inspect.getdoc):
        assert check(decorate(function)) == check(function)


def test_a_decorated_function_pickles():
    assert pickle.loads(pickle.dumps(pickled)) is pickled


@span_decorators
def test_either_side_of_a_descriptor(decorate, diag_spans):
    class Owner:
        a, b = decorate(staticmethod(lambda: 1)), staticmethod(decorate(lambda: 2))
        c, d = decorate(classmethod(lambda cls: cls)), classmethod(decorate(lambda cls: cls))
        e, f = decorate(property(lambda self: 5)), property(decorate(lambda self: 6))
        g = decorate(functools.cached_property(lambda self: 7))

    owner = Owner()
    assert (owner.a(), owner.b(), owner.c(), Owner.d(), owner.e, owner.f, owner.g, owner.g) == (
        1,
        2,
        Owner,
        Owner,
        5,
        6,
        7,
        7,
    )
    assert len(diag_spans) == 7


@span_decorators
def test_builtins_partials_and_callable_objects(decorate, diag_spans):
    class Callable:
        def __call__(self, x):
            return x

    cached = decorate(functools.lru_cache(abs))
    results = decorate(max)(1, 2), decorate(functools.partial(pow, 2))(3), decorate(Callable())(4), cached(-5)
    assert results == (2, 8, 4, 5)
    assert [each.attributes["diag.return"] for each in diag_spans] == [2, 8, 4, 5]
    assert cached.cache_info().misses == 1


@every_decorator
def test_wrong_arguments_raise_the_functions_own_error(decorate, tracing):
    with span("outer"), pytest.raises(TypeError, match=r"plain\(\) missing 1 required"):
        decorate(plain)(k="x")


def test_misuse_is_explained():
    for target, message in ((dict, "instrument"), ("name", "keyword"), (3, "not callable")):
        with pytest.raises(TypeError, match=message):
            traced(target)


@span_decorators
def test_a_generators_span_covers_its_iteration_and_not_its_consumer(decorate, diag_spans):
    @decorate
    def produce():
        with span("held"):
            yield 1
            with span("late"):
                pass
        return "done"

    with span("root"):
        for _ in produce():
            with span("consumer"):
                pass
    made, consumer = diag_spans[-2], one(diag_spans, "consumer")
    assert is_child(one(diag_spans, "held"), made) and is_child(one(diag_spans, "late"), one(diag_spans, "held"))
    assert is_child(consumer, one(diag_spans, "root")) and is_child(made, one(diag_spans, "root"))
    assert made.start_time <= consumer.start_time <= consumer.end_time <= made.end_time
    assert made.attributes["diag.return"] == "done"


@span_decorators
def test_an_async_generators_span_likewise(decorate, diag_spans):
    @decorate
    async def produce():
        for _ in range(2):
            await asyncio.sleep(0)
            with span("inner"):
                pass
            yield

    async def main():
        with span("root"):
            async for _ in produce():
                with span("consumer"):
                    pass

    asyncio.run(main())
    *parts, made, root = diag_spans
    assert [is_child(each, made if each.name == "inner" else root) for each in parts] == [True] * 4


def stubborn(log):
    for turn in range(3):
        try:
            log.append((yield turn))
        except KeyError:
            log.append("caught")
        except GeneratorExit:
            log.append("closing")
            if turn != 1:
                raise
    return "end"


async def stubborn_async(log):
    for turn in range(3):
        try:
            log.append((yield turn))
        except KeyError:
            log.append("caught")
        finally:
            await asyncio.sleep(0)


moves = st.lists(
    st.sampled_from([("send", "x"), ("send", None), ("throw", KeyError), ("throw", ValueError), ("close",)]), max_size=6
)


def play(function, script):
    log = []
    running = function(log)
    for name, *arguments in [("send", None), *script, ("close",), ("close",)]:
        try:
            log.append(getattr(running, name)(*arguments))
        except Exception as error:
            log.append(repr(error))
    return log


async def play_async(function, script):
    log = []
    running = function(log)
    for name, *arguments in [("send", None), *script, ("close",)]:
        try:
            log.append(await getattr(running, f"a{name}")(*arguments))
        except Exception as error:
            log.append(repr(error))
    return log


@span_decorators
@given(moves)
def test_generators_keep_their_whole_protocol(decorate, tracing, script):
    assert play(decorate(stubborn), script) == play(stubborn, script)
    assert asyncio.run(play_async(decorate(stubborn_async), script)) == asyncio.run(play_async(stubborn_async, script))
    assert not otel_diag.current()


@span_decorators
@pytest.mark.parametrize("closer", ["another task", "the loop's shutdown", "the collector"])
def test_an_async_generator_closed_from_elsewhere_ends_one_span_quietly(decorate, closer, diag_spans, caplog):
    kept, log = [], []

    async def main():
        kept.append(decorate(stubborn_async)(log))
        await anext(kept[0])
        if closer == "another task":
            await asyncio.create_task(kept[0].aclose())
        elif closer == "the collector":
            kept.clear()
            await asyncio.sleep(0.01)

    asyncio.run(main())
    assert [failed(each) for each in diag_spans] == [False]
    assert caplog.records == []


def test_concurrent_tasks_keep_their_own_parents(diag_spans):
    @traced
    async def work(n):
        await asyncio.sleep(0)
        with span(f"inner {n}"):
            await asyncio.sleep(0)

    async def main():
        with span("root"):
            await asyncio.gather(work(0), work(1))

    asyncio.run(main())
    calls = {each.attributes["diag.arg.n"]: each for each in diag_spans if "diag.arg.n" in each.attributes}
    assert all(is_child(one(diag_spans, f"inner {n}"), calls[n]) and is_child(calls[n], diag_spans[-1]) for n in (0, 1))


@span_decorators
@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (SystemExit(0), None),
        (SystemExit(), None),
        (SystemExit(3), "SystemExit"),
        (KeyboardInterrupt(), "KeyboardInterrupt"),
        (asyncio.CancelledError(), "asyncio.exceptions.CancelledError"),
    ],
)
def test_exits_and_interrupts(decorate, error, kind, diag_spans):
    @decorate
    def leave():
        raise error

    with pytest.raises(type(error)) as caught:
        leave()
    assert caught.value is error
    assert (failed(diag_spans[0]), diag_spans[0].attributes.get("error.type")) == (kind is not None, kind)


def test_a_cancelled_task_is_marked_and_an_early_close_is_not(diag_spans):
    async def main():
        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(traced(asyncio.sleep)(60), 0.01)

    asyncio.run(main())
    running = traced(generator)(1)
    next(running)
    running.close()
    traced(generator)(1).close()  # Never started, so never recorded.
    assert [failed(each) for each in diag_spans] == [True, False]


def test_the_end_of_an_iterator_is_no_failure(diag_spans):
    class Empty:
        @traced
        def __next__(self):
            raise StopIteration

    assert next(Empty(), "end") == "end"
    assert not failed(diag_spans[0])


def test_nothing_outlives_its_use(diag_spans):
    class Tensor:
        pass

    @traced
    def fail(tensor):
        raise MemoryError

    @traced
    def produce():
        yield Tensor()

    gc.disable()
    try:
        with span("root"):
            tensor = Tensor()
            reference = weakref.ref(tensor)
            with contextlib.suppress(MemoryError):
                fail(tensor)
            del tensor
            running = produce()
            assert (reference(), weakref.ref(next(running))()) == (None, None)
            running.close()
    finally:
        gc.enable()


def test_endless_recursion_is_still_a_recursion_error(shell):
    source = """
        import otel_diag
        @otel_diag.traced
        def fall(): fall()
        try: fall()
        except RecursionError: print("caught", bool(otel_diag.current()))
    """
    done = shell.python(source, env={"OTEL_DIAG_ENABLED": "1"})
    assert (done.stdout, done.stderr) == ("caught False\n", "")


@pytest.mark.full
def test_a_type_checker_sees_through_the_decorators(shell):
    source = """
        import otel_diag
        from otel_diag import diagnose_call, diagnose_step, infra
        @otel_diag.traced
        def a(n: int) -> int: return n
        @otel_diag.step(skip=["n"])
        def b(n: int) -> int: return n
        @diagnose_call(lambda: None, infra.Rule("", "", ""))
        def c(n: int) -> int: return n
        @diagnose_step(lambda: None)
        def d(n: int) -> int: return n
        total: int = a(1) + b(1) + c(1) + d(1)
        a("x")
        b("x")
        c("x")
        d("x")
    """
    flags = ["--strict", "--follow-imports=silent", "--no-site-packages", "--ignore-missing-imports"]
    done = shell.run(
        sys.executable,
        "-m",
        "mypy",
        *flags,
        shell.write(source),
        env={"MYPYPATH": shell.environment()["PYTHONPATH"]},
        code=1,
    )
    assert [line.split(":")[1] for line in done.stdout.splitlines() if "error:" in line] == ["12", "13", "14", "15"]
    assert done.stdout.count("[arg-type]") == 4


def test_a_skip_that_names_no_argument_is_reported_only_while_tracing(caplog):
    mistyped = otel_diag.traced(lambda weights: 1, skip=["weight", "return"])
    any_keyword = otel_diag.traced(lambda **options: 1, skip=["weight"])
    assert mistyped(1) == 1 and not caplog.records
    with otel_diag.testing.capture():
        mistyped(1), mistyped(2), any_keyword(weight=1)
    assert ["no argument 'weight'" in each.getMessage() for each in caplog.records] == [True]


def test_a_block_used_as_a_decorator_points_to_traced():
    with pytest.raises(TypeError, match=r"otel_diag\.traced"):
        otel_diag.span("s")(abs)
