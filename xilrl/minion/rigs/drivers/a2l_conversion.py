"""An A2L's COMPU_METHOD, if it is linear."""

import ast
from typing import NamedTuple

from xilrl.minion.rigs.drivers.a2l_module import Module
from xilrl.minion.rigs.drivers.a2l_syntax import number, string

_KEYWORDS = {"COEFFS": 6, "COEFFS_LINEAR": 2, "COMPU_TAB_REF": 1, "REF_UNIT": 1, "STATUS_STRING_REF": 1}


class Conversion(NamedTuple):
    factor: float = 1.0
    offset: float = 0.0
    unit: str = ""
    status_codes: tuple[tuple[float, float], ...] = ()
    """The ranges of raw numbers that stand for a text, such as "sensor defect"."""


def read_conversion(module: Module, name: str) -> Conversion:
    if name == "NO_COMPU_METHOD":
        return Conversion()
    method = module.definition(name, "COMPU_METHOD")
    options = method.options(5, _KEYWORDS)
    try:
        match method.words[2]:
            case "IDENTICAL" | "TAB_VERB":
                factor, offset = 1.0, 0.0
            case "LINEAR":
                factor, offset = map(number, options["COEFFS_LINEAR"])
            case "RAT_FUNC":  # This one gives the raw value from the physical: (ax² + bx + c) / (dx² + ex + f).
                a, b, c, d, e, f = map(number, options["COEFFS"])
                if a or d or e:
                    raise ArithmeticError
                factor, offset = f / b, -c / b
            case "FORM":
                factor, offset = _line(ast.parse(string(method.inner("FORMULA")[0].words[0]).strip(), mode="eval").body)
            case _:
                raise ArithmeticError
    except (ArithmeticError, SyntaxError):
        raise ValueError(f"its conversion {name} is not linear") from None
    unit = module.definition(options["REF_UNIT"][0], "UNIT").words[2] if "REF_UNIT" in options else method.words[4]
    codes = _status_codes(module, options["STATUS_STRING_REF"][0]) if "STATUS_STRING_REF" in options else ()
    return Conversion(factor, offset, string(unit), codes)


def _line(formula: ast.expr) -> tuple[float, float]:
    """The factor and the offset."""
    match formula:
        case ast.Name("X1" | "x1" | "X" | "x"):
            return 1.0, 0.0
        case ast.Constant(int(constant) | float(constant)):
            return 0.0, float(constant)
        case ast.UnaryOp(ast.UAdd() | ast.USub() as sign, operand):
            factor, offset = _line(operand)
            return (factor, offset) if isinstance(sign, ast.UAdd) else (-factor, -offset)
        case ast.BinOp(left, operator, right):
            (a, b), (c, d) = _line(left), _line(right)
            match operator:
                case ast.Add():
                    return a + c, b + d
                case ast.Sub():
                    return a - c, b - d
                case ast.Mult() if not (a and c):
                    return a * d + b * c, b * d
                case ast.Div() if not c:
                    return a / d, b / d
    raise ArithmeticError


def _status_codes(module: Module, name: str) -> tuple[tuple[float, float], ...]:
    table = module.definition(name, "COMPU_VTAB", "COMPU_VTAB_RANGE")
    first, width = (4, 2) if table.kind == "COMPU_VTAB" else (3, 3)
    rows = range(first, first + width * int(table.words[first - 1]), width)
    return tuple((number(table.words[row]), number(table.words[row + width - 2])) for row in rows)
