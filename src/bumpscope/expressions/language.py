"""Arithmetic and cuts on the columns of events, such as `Jet_pt[0] > 30 and abs(eta) < 2.4`.

The text is parsed with Python's grammar but never run: each allowed node maps to a NumPy function.
"""

import ast
import keyword
import re
import struct
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from itertools import pairwise
from operator import attrgetter
from typing import Any

import numpy as np

from bumpscope.errors import InputError
from bumpscope.expressions.columns import Chunk, Jagged, entrywise
from bumpscope.expressions.functions import (
    FOUR_VECTORS,
    METHODS,
    OF_LISTS,
    OF_NUMBERS,
    remainder,
)
from bumpscope.names import find_column

MAX_LENGTH = 2000

Step = Callable[[Chunk], Any]

_ARITHMETIC: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_BITS: dict[type, np.ufunc] = {
    ast.BitAnd: np.bitwise_and,
    ast.BitOr: np.bitwise_or,
    ast.LShift: np.left_shift,
    ast.RShift: np.right_shift,
}
_COMPARISONS: dict[type, np.ufunc] = {
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}
_PI = np.float64(np.pi)
_CONSTANTS = {"pi": _PI, "M_PI": _PI, "true": 1.0, "false": 0.0}
# As in C, & and | bind more loosely than a comparison, as `a > 1 & b < 2` is meant. Python parses
# them so as words, and the ellipsis remembers that they may join bits.
_SPELLINGS = {"&&": " and ", "&": " and ... and ", "||": " or ", "|": " or ... or ", "^": "**"}
_SPELLINGS |= {"!": " not ", "~": " not "}
_TOKENS = re.compile(
    r"""`[^`]*`|"[^"]*"|'[^']*'|&&?|\|\|?|!(?!=)|~|\^"""
    r"|(?P<cpp>\b(?:TMath|std|ROOT|VecOps)::|\$(?=\())"
    r"|(?<![\w.])(?:(?P<float>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)[fF]|(?P<whole>\d+)[uUlL]+)\b"
)
_EMPTY: dict[str, Any] = {
    "number": np.empty(0),
    "text": np.empty(0, str),
    "list": Jagged(np.empty(0, np.int64), np.empty(0)),
}


class Expression:
    """`kinds` are those of the table's columns; `columns` lists the ones that the text uses."""

    def __init__(self, text: str, kinds: Mapping[str, str]) -> None:
        if not isinstance(text, str) or len(text) > MAX_LENGTH:
            raise InputError(f"an expression is text of at most {MAX_LENGTH:,} characters")
        self.text, self._kinds = text, kinds
        self.columns: list[str] = []
        self._quoted: dict[str, str] = {}
        text = dotted if (dotted := text.replace("/", ".")) in kinds and text not in kinds else text
        is_name = (keyword.iskeyword(text) and text.islower()) or text.lower() in map(
            str.lower, kinds
        )
        try:
            source = _TOKENS.sub(self._respell, f"`{text}`" if is_name else text)
            tree = ast.parse(source.replace("\n", " ").strip(), mode="eval").body
            tree = _Bits().visit(tree)
            self._step, self._masks = self._compile(tree, text_allowed=True), _masks_bits(tree)
            # A run on no events shows where a list stands for a number, or a number for a list.
            with np.errstate(all="ignore"):
                outcome = self._step({name: _EMPTY[kinds[name]] for name in self.columns})
        except (SyntaxError, RecursionError, MemoryError, OverflowError):
            hint = "; compare with ==" if re.search(r"(?<![<>=!])=(?!=)", text) else ""
            hint = "; write a ? b : c as where(a, b, c)" if "?" in text else hint
            raise InputError(f"{text[:80]!r} is neither a column nor an expression{hint}") from None
        if isinstance(outcome, Jagged):
            name = next(name for name in self.columns if kinds[name] == "list")
            raise InputError(
                f"{text[:80]!r} has a list for each event; take one entry, as {name}[0], "
                "or its count(), sum(), min(), max(), any() or all()"
            )

    @np.errstate(all="ignore")
    def __call__(self, chunk: Chunk) -> np.ndarray:
        """One value for each event. A bare column keeps its type; arithmetic is in float64."""
        values = self._step(chunk)
        values = values if self.columns else np.asarray(values, float)
        return np.broadcast_to(values, len(next(iter(chunk.values()))))

    def passes(self, chunk: Chunk) -> np.ndarray:
        return self._truth(self(chunk), self._masks)

    def _respell(self, token: re.Match[str]) -> str:
        if token["float"]:
            return f"{struct.unpack('f', struct.pack('f', float(token['float'])))[0]:.17e}"
        if token["cpp"] or token["whole"]:
            return token["whole"] or ""
        if token[0].startswith("`"):
            self._quoted[stand_in := f"_quoted_{len(self._quoted)}"] = token[0][1:-1]
            return stand_in
        return _SPELLINGS.get(token[0], token[0])

    def _compile(self, node: ast.expr, text_allowed: bool = False) -> Step:
        match node:
            case ast.Constant(value=int() | float() as number):
                # As in C, a column of single precision is compared with 0.7 as a double.
                value = number if isinstance(number, int) and number < 2**64 else np.float64(number)
                return lambda _: value
            case ast.Name(id=name) if name in _CONSTANTS and name not in self._kinds:
                return lambda _: _CONSTANTS[name]
            case ast.Name() | ast.Attribute():
                column = self._column(node, "number", "list", *(["text"] if text_allowed else []))
                return lambda chunk: chunk[column]
            case ast.Subscript(value=lists, slice=place):
                return self._index(lists, place)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _ARITHMETIC:
                return self._arithmetic(_ARITHMETIC[type(op)], [left, right])
            case ast.BinOp(left=left, op=ast.Mod(), right=right):
                return _joined(remainder, [self._compile(left), self._compile(right)])
            case ast.UnaryOp(op=op, operand=operand) if type(op) in _ARITHMETIC:
                return self._arithmetic(_ARITHMETIC[type(op)], [operand])
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _BITS:
                sides = [self._compile(left), self._compile(right)]
                return _joined(partial(self._bits, _BITS[type(op)]), sides)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return _joined(np.logical_not, [self._cut(operand)])
            case ast.BoolOp(op=op, values=operands):
                join = np.logical_and if isinstance(op, ast.And) else np.logical_or
                return _folded(join, list(map(self._cut, operands)))
            case ast.Compare(left=left, ops=ops, comparators=rest):
                pairs = zip(ops, pairwise([left, *rest]), strict=True)
                return _folded(np.logical_and, [self._compare(op, *pair) for op, pair in pairs])
            case ast.Call(func=ast.Name(id="Mean" | "ArgMin" | "ArgMax" as name), args=[lists]):
                # Under ROOT's own names, these are 0 for an empty list.
                steps = [self._call("size", [lists]), self._call(name.lower(), [lists])]
                return _joined(lambda size, value: np.where(size, value, 0), steps)
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                return self._call(name.lower(), arguments)
            case ast.Call(func=ast.Attribute(value=lists, attr="size"), args=[], keywords=[]):
                return self._call("size", [lists])
            case ast.Call(func=ast.Attribute(value=lists, attr="at"), args=[place], keywords=[]):
                return self._index(lists, place)
            case ast.Call(func=ast.Attribute() as member, args=[], keywords=[]):
                return self._method(ast.unparse(member.value), member.attr)
        raise InputError(f"{ast.unparse(node)[:80]!r} is not allowed in an expression")

    def _call(self, name: str, arguments: list[ast.expr]) -> Step:
        if (key := (name, len(arguments))) in OF_LISTS:
            steps = list(map(self._list, arguments))
            return lambda chunk: OF_LISTS[key](*(step(chunk) for step in steps))
        if key in OF_NUMBERS:
            return self._arithmetic(OF_NUMBERS[key], arguments)
        if key == ("where", 3):
            return _joined(np.where, [self._cut(arguments[0]), *map(self._compile, arguments[1:])])
        if key == ("pi", 0):
            return lambda _: _PI
        functions = [*OF_NUMBERS, *OF_LISTS, ("where", 3)]
        if counts := [str(count) for other, count in functions if other == name]:
            raise InputError(f"{name}() takes {' or '.join(sorted(counts))} arguments")
        raise InputError(f"{name}() is not among the functions {', '.join(dict(functions))}")

    def _method(self, vector: str, name: str) -> Step:
        """A four-vector's `lepton.Pt()`, from the members that ROOT stores."""
        vector, quantity = self._quoted.get(vector, vector), METHODS.get(name.lower())
        for members, make in FOUR_VECTORS.items():
            columns: list[Any] = [ast.Name(f"{vector}.{member}") for member in members]
            if quantity and all(each.id in self._kinds for each in columns):
                return _joined(attrgetter(quantity), [self._arithmetic(make, columns)])
        raise InputError(f"{vector}.{name}() needs a four-vector, and one of {', '.join(METHODS)}")

    def _index(self, node: ast.expr, place: ast.expr) -> Step:
        lists, masks = self._list(node), _masks_bits(place)
        if re.fullmatch(r"-\d{1,6}", written := ast.unparse(place)):
            return lambda chunk: (found := lists(chunk)).entry(found.counts + int(written))
        places = self._compile(place)

        def step(chunk: Chunk) -> Any:
            found, index = lists(chunk), places(chunk)
            if isinstance(index, Jagged):
                return entrywise(lambda _, cut: found.where(self._truth(cut, masks)), found, index)
            if np.asarray(index).dtype == bool or np.any(np.mod(index, 1) > 0):
                raise InputError(f"an index is a whole number, or a cut on lists; got {written!r}")
            return found.entry(index)

        return step

    def _list(self, node: ast.expr) -> Step:
        inner = self._compile(node)

        def step(chunk: Chunk) -> Jagged:
            if not isinstance(lists := inner(chunk), Jagged):
                raise InputError(f"{ast.unparse(node)!r} holds one number where a list is needed")
            return lists

        return step

    def _arithmetic(self, function: Callable[..., Any], operands: list[ast.expr]) -> Step:
        return _joined(
            lambda *values: function(*(np.asarray(each, float) for each in values)),
            list(map(self._compile, operands)),
        )

    def _compare(self, op: ast.cmpop, left: ast.expr, right: ast.expr) -> Step:
        if isinstance(op, ast.In | ast.NotIn) and getattr(right, "elts", None):
            options = [self._compare(ast.Eq(), left, each) for each in vars(right)["elts"]]
            found = _folded(np.logical_or, options)
            return found if isinstance(op, ast.In) else _joined(np.logical_not, [found])
        if type(op) not in _COMPARISONS:
            raise InputError("compare with <, <=, >, >=, ==, != or `in (a, b)`")
        compare = _COMPARISONS[type(op)]
        for one, other in ((left, right), (right, left)):
            if isinstance(one, ast.Constant) and isinstance(text := one.value, str):
                if not isinstance(op, ast.Eq | ast.NotEq):
                    raise InputError("text is compared with == or !=")
                column = self._column(other, "text")
                return lambda chunk: compare(np.asarray(chunk[column]), text)
        return _joined(compare, [self._compile(left), self._compile(right)])

    def _column(self, node: ast.expr, *allowed: str) -> str:
        written = ast.unparse(node)
        name = find_column(self._quoted.get(written, written), list(self._kinds))
        if (kind := self._kinds[name]) not in allowed:
            holds = {"number": "one number", "text": "text", "list": "a list"}
            needed = f" where {holds[allowed[0]]} is needed" if kind in holds else ""
            raise InputError(f"{name!r} holds {holds.get(kind, kind)}{needed}")
        self.columns.append(name)
        return name

    def _cut(self, node: ast.expr) -> Step:
        return _joined(partial(self._truth, masks=_masks_bits(node)), [self._compile(node)])

    def _truth(self, values: Any, masks: bool = False) -> np.ndarray:
        """A flag or a masked bit may stand for a cut, but other numbers mean a slip."""
        values = np.asarray(values)
        if values.dtype == bool:
            return values
        if values.dtype.kind == "U" or not (masks or _is_flag(values)):
            raise InputError(
                f"{self.text!r} needs a comparison, such as x > 0, where it has values"
            )
        return np.abs(values) > 0

    def _bits(self, operation: np.ufunc, *operands: Any) -> np.ndarray:
        """Beside a comparison, & and | are logical. A missing number has no bit set."""
        arrays = list(map(np.asarray, operands))
        if any(each.dtype == bool for each in arrays) and "bitwise" in operation.__name__:
            return operation(*map(self._truth, arrays))
        if any((np.mod(each, 1) > 0).any() for each in arrays):
            raise InputError(f"{self.text!r} takes the bits of numbers that are not whole")
        return operation(*(np.nan_to_num(each).astype(np.int64) for each in arrays))


class _Bits(ast.NodeTransformer):
    """Turns the words that stand for & and | back into operators."""

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        op = ast.BitAnd() if isinstance(node.op, ast.And) else ast.BitOr()
        operands: list[ast.expr] = []
        for before, each in pairwise([node, *node.values]):
            if _is_ellipsis(each):
                continue
            operands.append(self.visit(each))
            if _is_ellipsis(before) and len(operands) > 1:
                if any(isinstance(e, ast.Compare) and _is_constant(e) for e in operands[-2:]):
                    raise InputError("a test of bits needs brackets, as in (bits & 2) > 0")
                operands[-2:] = [ast.BinOp(operands[-2], op, operands[-1])]
        return operands[0] if len(operands) == 1 else ast.BoolOp(node.op, operands)


def _is_ellipsis(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and node.value is ...


def _is_constant(node: ast.expr) -> bool:
    return not any(isinstance(each, ast.Name) for each in ast.walk(node))


def _masks_bits(node: ast.expr) -> bool:
    """Whether it is like `bits & 4`."""
    match node:
        case ast.BinOp(left=left, op=ast.BitAnd(), right=right):
            return _is_constant(left) or _is_constant(right)
    return False


def _is_flag(values: np.ndarray) -> bool:
    return bool(((values == 0) | (values == 1) | np.isnan(values)).all())


def _joined(function: Callable[..., Any], steps: Sequence[Step]) -> Step:
    return lambda chunk: entrywise(function, *(step(chunk) for step in steps))


def _folded(function: np.ufunc, steps: Sequence[Step]) -> Step:
    return _joined(lambda *values: reduce(function, values), steps)
