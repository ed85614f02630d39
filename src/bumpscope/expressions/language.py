"""Arithmetic and cuts on the columns of events, such as `Jet_pt[0] > 30 and abs(eta) < 2.4`.

The text is parsed with Python's grammar but never run: each allowed node maps to a NumPy function.
"""

import ast
import keyword
import re
from collections.abc import Callable, Mapping
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from bumpscope.errors import InputError
from bumpscope.expressions.columns import Chunk, Jagged
from bumpscope.names import find_column

MAX_LENGTH = 2000

Step = Callable[[Chunk], Any]

_ARITHMETIC: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_COMPARISONS: dict[type, np.ufunc] = {
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}
_NAMES = "abs sqrt exp log log10 sin cos tan sinh cosh tanh arcsinh arctan arctan2 hypot isnan"
_FUNCTIONS: dict[str, np.ufunc] = {name: getattr(np, name) for name in _NAMES.split()}
_FUNCTIONS |= {"min": np.minimum, "max": np.maximum, "atan2": np.arctan2, "pow": np.power}
_OF_LISTS: dict[str, Callable[[Jagged], np.ndarray]] = {
    "count": lambda lists: lists.counts,
    "sum": lambda lists: lists.reduce(np.add, 0.0),
    "min": lambda lists: lists.reduce(np.minimum, np.nan),
    "max": lambda lists: lists.reduce(np.maximum, np.nan),
}
_CONSTANTS = {"pi": np.pi, "true": 1.0, "false": 0.0}
# As words, & and | bind more loosely than a comparison, as `a > 1 & b < 2` is meant.
_SPELLINGS = {"&&": " and ", "&": " and ", "||": " or ", "|": " or ", "!": " not ", "~": " not "}
_TOKENS = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'|&&?|\|\|?|!(?!=)|~|\^""")


class Expression:
    """`kinds` are those of the table's columns; `columns` lists the ones that the text uses."""

    def __init__(self, text: str, kinds: Mapping[str, str]) -> None:
        if not isinstance(text, str) or len(text) > MAX_LENGTH:
            raise InputError(f"an expression is text of at most {MAX_LENGTH:,} characters")
        self.text, self._kinds = text, kinds
        self.columns: list[str] = []
        self._quoted: dict[str, str] = {}
        is_name = (keyword.iskeyword(text) and text.islower()) or text.lower() in map(
            str.lower, kinds
        )
        try:
            source = _TOKENS.sub(self._respell, f"`{text}`" if is_name else text)
            tree = ast.parse(source.replace("\n", " ").strip(), mode="eval").body
            self._step = self._compile(tree, text_allowed=True)
        except (SyntaxError, RecursionError, MemoryError, OverflowError):
            hint = "; compare with ==" if re.search(r"(?<![<>=!])=(?!=)", text) else ""
            raise InputError(f"{text[:80]!r} is neither a column nor an expression{hint}") from None

    @np.errstate(all="ignore")
    def __call__(self, chunk: Chunk) -> np.ndarray:
        """One value for each event. A bare column keeps its type; arithmetic is in float64."""
        return np.broadcast_to(self._step(chunk), len(next(iter(chunk.values()))))

    def passes(self, chunk: Chunk) -> np.ndarray:
        return self._truth(self(chunk))

    def _respell(self, token: re.Match[str]) -> str:
        if token[0] == "^":
            return "**"
        if token[0].startswith("`"):
            self._quoted[stand_in := f"_quoted_{len(self._quoted)}"] = token[0][1:-1]
            return stand_in
        return _SPELLINGS.get(token[0], token[0])

    def _compile(self, node: ast.expr, text_allowed: bool = False) -> Step:
        match node:
            case ast.Constant(value=int() | float() as number):
                value = float(number)
                return lambda _: value
            case ast.Name(id=name) if name in _CONSTANTS and name not in self._kinds:
                return lambda _: _CONSTANTS[name]
            case ast.Name() | ast.Attribute():
                column = self._column(node, "number", *(["text"] if text_allowed else []))
                return lambda chunk: chunk[column]
            case ast.Subscript(value=lists, slice=place):
                if not re.fullmatch(r"-?\d{1,6}", index := ast.unparse(place)):
                    raise InputError(f"an index must be a whole number; got {index!r}")
                column = self._column(lists, "list")
                return lambda chunk: _lists(chunk, column).entry(int(index))
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _ARITHMETIC:
                return self._apply(_ARITHMETIC[type(op)], [left, right])
            case ast.UnaryOp(op=op, operand=operand) if type(op) in _ARITHMETIC:
                return self._apply(_ARITHMETIC[type(op)], [operand])
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                step = self._compile(operand)
                return lambda chunk: ~self._truth(step(chunk))
            case ast.BoolOp(op=op, values=operands):
                join = np.logical_and if isinstance(op, ast.And) else np.logical_or
                steps = [self._compile(operand) for operand in operands]
                return lambda chunk: reduce(join, (self._truth(step(chunk)) for step in steps))
            case ast.Compare(left=left, ops=ops, comparators=rest):
                pairs = zip(ops, pairwise([left, *rest]), strict=True)
                steps = [self._compare(op, *pair) for op, pair in pairs]
                return lambda chunk: reduce(np.logical_and, (step(chunk) for step in steps))
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                return self._call(name, arguments)
        raise InputError(f"{ast.unparse(node)[:80]!r} is not allowed in an expression")

    def _call(self, name: str, arguments: list[ast.expr]) -> Step:
        if name in _OF_LISTS and len(arguments) == 1:
            column = self._column(arguments[0], "list")
            return lambda chunk: _OF_LISTS[name](_lists(chunk, column))
        if name == "where" and len(arguments) == 3:
            test, then, otherwise = map(self._compile, arguments)
            return lambda chunk: np.where(self._truth(test(chunk)), then(chunk), otherwise(chunk))
        if name not in _FUNCTIONS:
            known = ", ".join(dict.fromkeys([*_FUNCTIONS, *_OF_LISTS, "where"]))
            raise InputError(f"{name}() with those arguments is not among the functions {known}")
        if len(arguments) != _FUNCTIONS[name].nin:
            raise InputError(f"{name}() takes {_FUNCTIONS[name].nin} arguments")
        return self._apply(_FUNCTIONS[name], arguments)

    def _apply(self, function: np.ufunc, operands: list[ast.expr]) -> Step:
        steps = [self._compile(operand) for operand in operands]
        return lambda chunk: function(*(np.asarray(step(chunk), float) for step in steps))

    def _compare(self, op: ast.cmpop, left: ast.expr, right: ast.expr) -> Step:
        if isinstance(op, ast.In | ast.NotIn) and isinstance(right, ast.Tuple | ast.List):
            steps = [self._compare(ast.Eq(), left, option) for option in right.elts]
            wanted = isinstance(op, ast.In)
            return lambda chunk: np.any([step(chunk) for step in steps], axis=0) == wanted
        if type(op) not in _COMPARISONS:
            raise InputError("compare with <, <=, >, >=, ==, != or `in (a, b)`")
        compare = _COMPARISONS[type(op)]
        for one, other in ((left, right), (right, left)):
            if isinstance(one, ast.Constant) and isinstance(text := one.value, str):
                if not isinstance(op, ast.Eq | ast.NotEq):
                    raise InputError("text is compared with == or !=")
                column = self._column(other, "text")
                return lambda chunk: compare(np.asarray(chunk[column]), text)
        first, second = self._compile(left), self._compile(right)
        return lambda chunk: compare(first(chunk), second(chunk))

    def _column(self, node: ast.expr, *allowed: str) -> str:
        written = ast.unparse(node)
        name = find_column(self._quoted.get(written, written), list(self._kinds))
        if (kind := self._kinds[name]) == "list" and kind not in allowed:
            raise InputError(
                f"{name!r} has a list for each event; take one entry, as {name}[0], "
                "or its count(), sum(), min() or max()"
            )
        if kind not in allowed:
            holds = {"number": "one number", "text": "text", "list": "a list"}
            raise InputError(f"{name!r} holds {holds[kind]} where {holds[allowed[0]]} is needed")
        self.columns.append(name)
        return name

    def _truth(self, values: Any) -> np.ndarray:
        """A flag may stand for a cut, but other numbers mean a slip, such as `id & 2` for a bit."""
        values = np.asarray(values)
        if values.dtype == bool:
            return values
        if values.dtype.kind == "U" or not ((values == 0) | (values == 1) | np.isnan(values)).all():
            raise InputError(
                f"{self.text!r} needs a comparison, such as x > 0, where it has values"
            )
        return values == 1


def _lists(chunk: Chunk, name: str) -> Jagged:
    lists = chunk[name]
    assert isinstance(lists, Jagged)
    return lists
