"""Any text as pdflatex sets it in Computer Modern: its source, its width and its line breaks."""

import re
import unicodedata
from functools import cache

_GREEK = {
    "α": "alpha", "β": "beta", "γ": "gamma", "δ": "delta", "ε": "varepsilon", "ϵ": "epsilon",
    "ζ": "zeta", "η": "eta", "θ": "theta", "ι": "iota", "κ": "kappa", "λ": "lambda", "μ": "mu",
    "µ": "mu", "ν": "nu", "ξ": "xi", "π": "pi", "ρ": "rho", "ς": "varsigma", "σ": "sigma",
    "τ": "tau", "υ": "upsilon", "φ": "varphi", "ϕ": "phi", "χ": "chi", "ψ": "psi", "ω": "omega",
    "Γ": "Gamma", "Δ": "Delta", "Θ": "Theta", "Λ": "Lambda", "Ξ": "Xi", "Π": "Pi", "Σ": "Sigma",
    "Υ": "Upsilon", "Φ": "Phi", "Ψ": "Psi", "Ω": "Omega",
}  # fmt: skip
_OPERATORS = {
    "±": "pm", "×": "times", "÷": "div", "·": "cdot", "≤": "le", "≥": "ge", "≠": "ne",
    "≈": "approx", "∞": "infty", "→": "to", "←": "gets", "∈": "in", "√": "surd", "‖": "|",
    "ℓ": "ell", "†": "dagger", "$": "$",
}  # fmt: skip
_RAISED = dict(zip("⁻⁺⁰¹²³⁴⁵⁶⁷⁸⁹", "-+0123456789", strict=True))
_SOURCE = {
    **{character: rf"$\{name}$" for character, name in (_GREEK | _OPERATORS).items()},
    **{character: f"$^{{{plain}}}$" for character, plain in _RAISED.items()},
    **{chr(0x2080 + digit): f"$_{digit}$" for digit in range(10)},
    **dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True)),
    **{character: f"\\{character}" for character in "&%#_"},
    **{"{": r"$\lbrace$", "}": r"$\rbrace$", "<": "$<$", ">": "$>$", "|": "$|$", "−": "$-$"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{'"': r"\texttt{\char34}", "`": r"\texttt{\char18}", "°": r"$^\circ$", "…": r"\dots{}"},
    **{"–": "--{}", "—": "---{}", "‘": "{`}", "’": "{'}", "“": "{``}", "”": "{''}"},
    **{"ß": r"\ss{}", "æ": r"\ae{}", "Æ": r"\AE{}", "œ": r"\oe{}", "ø": r"\o{}", "Ø": r"\O{}"},
    **{"ł": r"\l{}", "Ł": r"\L{}", "ı": r"\i{}", "£": r"\pounds{}", "€": r"\texteuro{}"},
}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)
_MATH_ACCENTS = {"\u0302": "hat", "\u0303": "tilde", "\u0304": "bar"}
_LETTER = re.compile(r".[\u0300-\u036f]*")

# In ems, rounded up. Whatever is not listed takes at most one.
_WIDTHS = {
    character: ems
    for ems, characters in {
        0.28: "il.,:;!'[]|",
        0.34: " fj-",
        0.40: "rstI()",
        0.45: "cez⁰¹²³⁴⁵⁶⁷⁸⁹",
        0.50: "0123456789ago/*?$_",
        0.56: "bdhknpquvxyJSη",
        0.70: "BEFLPZ⁻βλ",
        0.79: "wACDGHKNOQRTUVXY+=<>±−×≤≥&",
        0.84: "m%#",
        1.03: "W",
        1.20: "…",
    }.items()
    for character in characters
}


def escape(text: str) -> str:
    """LaTeX that prints `text`."""
    # A pair of hyphens or of apostrophes would become one other sign.
    runs = re.split(r"(?<=-)(?=-)|(?<=')(?=')", text)
    source = "{}".join("".join(map(_source, _letters(run))) for run in runs)
    return source.replace("}$$^{", "")  # the digits of one exponent


def _letters(text: str) -> list[str]:
    """Each character with its accents."""
    return _LETTER.findall(unicodedata.normalize("NFD", text))


@cache
def _source(letter: str) -> str:
    base, accents = letter[0], letter[1:]
    if (whole := unicodedata.normalize("NFC", letter)) in _SOURCE:
        return _SOURCE[whole]
    if base in _GREEK and accents in _MATH_ACCENTS:
        return rf"$\{_MATH_ACCENTS[accents]}\{_GREEK[base]}$"
    if not (" " <= base <= "~" and base not in _SOURCE and set(accents) <= set(_ACCENTS)):
        return "".join(f"[U+{ord(character):04X}]" for character in whole)
    for accent in accents:
        base = rf"\{_ACCENTS[accent]}{{{base}}}"
    return base


@cache
def _letter_width(letter: str) -> float:
    source = _source(letter)
    return sum(_WIDTHS.get(one, 1.0) for one in (source if "[U+" in source else letter[0]))


def text_width(text: str) -> float:
    """In ems, erring on the wide side."""
    spaces_after_stops = len(re.findall(r"[.:;!?] ", text))
    return sum(map(_letter_width, _letters(text))) + 0.12 * spaces_after_stops


def pieces(text: str) -> list[str]:
    """Words, each with the space before it, and the parts of names in CamelCase."""
    return re.split(r"(?= )|(?<=[a-z]{4})(?=[A-Z][a-z])", text)


def wrap(text: str, ems: float) -> list[str]:
    """Lines of at most `ems`. A word is cut only if it is longer than a line."""
    ems += 1e-9  # a column is often exactly as wide as its longest cell
    lines = [""]
    for piece in pieces(text):
        if lines[-1] and text_width(lines[-1] + piece) > ems:
            lines.append("")
        for letter in _letters(piece if lines[-1] else piece.lstrip()):
            if lines[-1] and text_width(lines[-1] + letter) > ems:
                lines.append("")
            lines[-1] += letter
    return lines
