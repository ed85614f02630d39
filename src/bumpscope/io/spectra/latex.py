"""The markup of published axis titles as plain text, since labels are never run as TeX."""

import re
from html.entities import entitydefs

# HTML has the same names as TeX for the Greek letters.
_SIGNS = {name: letter for name, letter in entitydefs.items() if "Α" <= letter <= "ω"}
_SIGNS |= {"ell": "ℓ", "to": "→", "pm": "±", "times": "×", "prime": "′", "varphi": "φ"}
_RAISED = str.maketrans("-+0123456789", "⁻⁺⁰¹²³⁴⁵⁶⁷⁸⁹")
_FONTS = re.compile(r"[\\#](?:math(?:rm|it|cal|bf)|text(?:rm|it)?|rm|it|bf)(?![a-z])\s*")


def plain_title(title: str) -> str:
    """`$m_{J/\\psi p}$` and ROOT's `m_{#gamma#gamma}` as m(J/ψp) and m(γγ).

    A title with markup that is not understood is left as it is.
    """
    if len(title) > 300 or not re.search(r"[_^]\{|[\\#][A-Za-z]|\$\w+_\w+\$", title):
        return title
    text = re.sub(r"\\[,;! ]|~", " ", _FONTS.sub("", title))
    text = re.sub(r"[\\#](?:bar|overline)\s*\{?(\w)\}?", "\\1\u0304", text)
    text = re.sub(r"[\\#]([A-Za-z]+)", lambda name: _SIGNS.get(name[1], name[0]), text)
    text = re.sub(r"\$([^$]*)\$", lambda maths: maths[1].replace(" ", ""), text)
    text = re.sub(r"\^\{?([-+\d])\}?", lambda power: power[1].translate(_RAISED), text)
    text = re.sub(r"_\{((?:[^{}]|\{[^{}]*\})*)\}", r"(\1)", text)
    return title if re.search(r"[\\#$]", text) else re.sub(r"[{}]", "", text)
