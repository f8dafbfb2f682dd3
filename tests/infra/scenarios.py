"""Runs fixed and generated scenarios against torch's diagnostics or ours, and prints all that can be observed."""

import contextlib
import dataclasses
import enum
import gzip
import importlib
import inspect
import io
import json
import random
import sys

PACKAGE = {"original": "torch.onnx._internal.diagnostics.infra", "ours": "otel_diag.infra"}[sys.argv[1]]
infra = importlib.import_module(PACKAGE)
decorator, engine, formatter, utils = (
    importlib.import_module(f"{PACKAGE}.{name}") for name in ("decorator", "engine", "formatter", "utils")
)

Tags = infra.Tag("Tags", {"A": "alpha", "B": "beta"})
RULES = [
    infra.Rule("R1", "rule-one", "one {x}", "short", "full", "*full*", "https://example.com/r1"),
    infra.Rule("R2", "two", "two"),
]
VALUES = [1, -2.5, None, "text", "é\n", [1, [2]], {"a_b": (1,)}, b"x", range(3), list(range(300)), {"password": "kept"}]


class WithStack(infra.Diagnostic):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.record_python_call_stack(frames_to_skip=1)


def is_wrapper(location):
    return (location.uri or "").endswith(("decorator.py", "wrappers.py"))


def plain(value):
    if isinstance(value, infra.Location) and is_wrapper(value):
        value.uri, value.line, value.snippet, value.message, value.function = (
            "wrapper",
            1,
            "wrapper",
            "wrapper",
            "wrapper",
        )
    if dataclasses.is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value.name if isinstance(value, enum.Enum) else value


def printed(function, *args):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        function(*args)
    return out.getvalue()


def outcome(function, *args, **kwargs):
    try:
        return plain(function(*args, **kwargs))
    except Exception as error:
        return [type(error).__name__, "" if isinstance(error, IndexError) else str(error).replace(PACKAGE, "")]


class Generated:
    def __init__(self, seed):
        self.chance, self.seen = random.Random(seed), []
        self.engine = infra.DiagnosticEngine()
        self.context = self.engine.create_diagnostic_context("tool", "1.0")

    def some(self, **options):
        return {name: value for name, value in options.items() if self.chance.random() < 0.35}

    def show(self, value):
        self.seen.append(["formatted", repr(value)])
        return f"<{value!r}>"

    def modify(self, diagnostic, fn, args, kwargs, result):
        self.seen.append(["modifier", fn.__name__, repr((args, kwargs, result)), len(self.context.diagnostics)])
        diagnostic.level = self.chance.choice(list(infra.Level))
        diagnostic.with_additional_message("modified").tags.append(self.chance.choice(list(Tags)))

    def block(self, depth, rules):
        for _ in range(self.chance.randint(1, 3) if depth < 3 else 0):
            action = self.chance.choice(
                [self.call, self.call, self.diagnose, self.hold] + [self.step, self.amend] * bool(rules)
            )
            try:
                self.seen.append(repr(action(depth + 1, rules)))
            except KeyError:
                if depth and self.chance.random() < 0.5:
                    raise

    def invoke(self, decorate, depth, rules):
        @decorate
        def work(first_value, second=0, *rest, key=None, **more):
            self.block(depth, rules)
            if self.chance.random() < 0.2:
                raise KeyError("failed")
            return first_value

        args = self.chance.choices(VALUES, k=self.chance.randint(1, 4))
        return work(*args, **self.some(extra_one=1, key=[2]))

    def call(self, depth, rules):
        chance, rule = self.chance, self.chance.choice(RULES)
        options = self.some(
            level=chance.choice(list(infra.Level)),
            exception_report_level=chance.choice(list(infra.Level)),
            diagnostic_type=WithStack,
            format_argument=self.show,
            diagnostic_message_formatter=lambda fn, args, kwargs: f"{fn.__name__} with {len(args)}",
            diagnostic_modifier=self.modify,
            report_criterion=lambda fn, args, kwargs, result: bool(result),
        )
        if chance.random() < 0.1:
            return self.invoke(decorator.diagnose_call(lambda: None, rule, **options), depth, rules)
        return self.invoke(decorator.diagnose_call(lambda: self.context, rule, **options), depth, [*rules, rule])

    def step(self, depth, rules):
        options = self.some(
            rule=self.chance.choice(rules), format_argument=self.show, message_formatter=lambda *_: "step"
        )
        return self.invoke(decorator.diagnose_step(lambda: self.context, **options), depth, rules)

    def diagnose(self, depth, rules):
        self.context.diagnose(
            self.chance.choice(RULES), self.chance.choice(list(infra.Level)), **self.some(message="m", tags=[Tags.A])
        )

    def hold(self, depth, rules):
        with self.context.add_inflight_diagnostic(infra.Diagnostic(RULES[1], infra.Level.NOTE, "held")) as held:
            self.block(depth, [*rules, RULES[1]])
        self.context.add_diagnostic(held)

    def amend(self, depth, rules):
        diagnostic = self.context.inflight_diagnostic(self.chance.choice([None, *rules]))
        diagnostic.with_additional_message("mine").with_graph(
            infra.Graph("a -> b", f"g{len(diagnostic.graphs)}", "described")
        )
        diagnostic.with_location(infra.Location("model.py", 3, "here", 1, 5, "y = x"))

    def observe(self):
        self.block(0, [])
        diagnostics = plain(self.context.diagnostics)
        self.engine.dump("log.gz", compress=True)
        with gzip.open("log.gz", "rt") as file:
            assert file.read() == self.engine.to_json() == str(self.engine)
        return {
            "seen": self.seen,
            "diagnostics": diagnostics,
            "printed": [printed(self.context.pretty_print), printed(self.engine.pretty_print, True, infra.Level.NOTE)],
            "sarif": json.loads(self.engine.to_json()),
        }


def parameters(function):
    default = {True: lambda value: "callable", False: lambda value: repr(plain(value))}
    found = inspect.signature(function).parameters.values()
    return [[each.name, each.kind.name, default[callable(each.default)](each.default)] for each in found]


def surface():
    """Every public name of the original, which ours must have too."""
    names = {
        decorator: "diagnose_call diagnose_step format_message_in_text format_exception_in_markdown modify_diagnostic "
        "format_function_signature_in_markdown format_return_values_in_markdown",
        formatter: "snake_case_to_camel_case camel_case_to_snake_case kebab_case_to_snake_case sarif_to_json "
        "pretty_print_title pretty_print_item_title format_argument display_name",
        utils: "python_frame python_call_stack function_location function_state",
    }
    found = {name: parameters(getattr(module, name)) for module, listed in names.items() for name in listed.split()}
    for cls in (getattr(infra, name) for name in infra.__all__):
        if inspect.isclass(cls) and not issubclass(cls, enum.Enum):
            found[cls.__name__] = parameters(cls)
            found |= {
                f"{cls.__name__}.{name}": parameters(getattr(cls, name))
                for name in dir(cls)
                if inspect.isroutine(getattr(cls, name)) and name[0] != "_"
            }
    return found


def fixed():
    context, diagnostic = infra.DiagnosticContext("c", "1"), infra.Diagnostic(RULES[0], infra.Level.NOTE)
    rules = infra.RuleCollection.custom_collection_from_list("Rules", RULES[:1])
    described = {
        "id": "i",
        "name": "n",
        "message_strings": {"default": {"text": "t"}},
        "full_description": {"text": "f"},
    }
    return [
        surface(),
        [(level.name, level.value) for level in infra.levels],
        [RULES[0] in rules, RULES[1] in rules, rules.rule_one.id, type(rules).__name__],
        outcome(infra.Rule.from_sarif, **described),
        outcome(RULES[0].format, infra.Level.NOTE, x=1),
        outcome(infra.Invocation),
        outcome(context.inflight_diagnostic),
        outcome(context.inflight_diagnostic, RULES[0]),
        outcome(context.add_diagnostic, "no diagnostic"),
        outcome(context.push_inflight_diagnostic, diagnostic),
        outcome(context.inflight_diagnostic, RULES[0]),
        outcome(context.pop_inflight_diagnostic),
        outcome(context.pop_inflight_diagnostic),
        outcome(utils.python_call_stack, 0, 3),
        outcome(utils.python_call_stack, -1),
        outcome(utils.python_frame, inspect.stack()[0]),
        outcome(utils.function_location, Generated),
        outcome(decorator.format_function_signature_in_markdown, outcome, (1, 2), {"k": 3}),
        outcome(decorator.format_return_values_in_markdown, [1]),
        outcome(decorator.format_exception_in_markdown, KeyError("k")),
        [
            convert(text)
            for text in ("a_b_c", "aB-cD", "_x")
            for name, convert in sorted(vars(formatter).items())
            if name.endswith("_case") and name[0] != "_"
        ],
        printed(infra.Location().pretty_print),
        printed(formatter.pretty_print_item_title, "title", "~"),
        issubclass(engine.DiagnosticError, RuntimeError),
    ]


print(json.dumps({"fixed": fixed(), "generated": [Generated(seed).observe() for seed in range(int(sys.argv[2]))]}))
