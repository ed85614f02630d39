"""The markup of published axis titles as plain text, since labels are never run as TeX."""

import re
import unicodedata

_SIGNS = {"ell": "ℓ", "to": "→", "pm": "±", "times": "×", "prime": "′", "phi": "φ", "varphi": "φ"}
_FONTS = re.compile(r"[\\#](?:math(?:rm|it|cal|bf)|text(?:rm|it)?|rm|it|bf)(?![a-z])\s*")


def plain_title(title: str) -> str:
    """`$m_{J/\\psi p}$` and ROOT's `m_{#gamma#gamma}` as m(J/ψp) and m(γγ).

    A title with markup that is not understood is left as it is.
    """
    if len(title) > 300 or not re.search(r"[_^]\{|[\\#][A-Za-z]|\$\w+_\w+\$", title):
        return title
    text = re.sub(r"\\[,;! ]|~", " ", _FONTS.sub("", title))
    text = re.sub(r"[\\#](?:bar|overline)\s*\{?(\w)\}?", "\\1\u0304", text)
    text = re.sub(r"[\\#]([A-Za-z]+)", _letter, text)
    text = re.sub(r"\$([^$]*)\$", lambda maths: maths[1].replace(" ", ""), text)
    text = re.sub(r"\^\{?([-+\d])\}?", lambda power: _raised(power[1]), text)
    text = re.sub(r"_\{((?:[^{}]|\{[^{}]*\})*)\}", r"(\1)", text)
    return title if re.search(r"[\\#$]", text) else re.sub(r"[{}]", "", text)


def _letter(command: re.Match[str]) -> str:
    name = command[1]
    if name in _SIGNS:
        return _SIGNS[name]
    case = "CAPITAL" if name[0].isupper() else "SMALL"
    try:
        return unicodedata.lookup(f"GREEK {case} LETTER {name.upper().replace('LAMBDA', 'LAMDA')}")
    except KeyError:
        return command[0]


def _raised(sign: str) -> str:
    return "⁻⁺⁰¹²³⁴⁵⁶⁷⁸⁹"["-+0123456789".index(sign)]
