"""Any text as pdflatex sets it in Computer Modern: its source and its size."""

import re
import unicodedata
from functools import cache
from pathlib import Path
from textwrap import wrap

import matplotlib as mpl
from matplotlib.font_manager import get_font
from matplotlib.ft2font import LoadFlags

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


def escape(text: str) -> str:
    """LaTeX that prints `text`. pandas' own escape leaves Greek, accents, "<" and ">" alone."""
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
    if "[U+" in source:
        return text_width(source)
    if letter[0] in _SOURCE:  # set in another font, whose signs are at most about an em wide
        return 1.2 if letter == "…" else 1.0
    font = get_font(Path(mpl.get_data_path(), "fonts", "ttf", "cmr10.ttf"))
    return font.load_char(ord(letter[0]), LoadFlags.NO_SCALE).horiAdvance / font.units_per_EM


def text_width(text: str) -> float:
    """The width in ems, by Matplotlib's copy of Computer Modern, erring on the wide side."""
    spaces_after_stops = len(re.findall(r"[.:;!?] ", text))
    return 1.01 * sum(map(_letter_width, _letters(text))) + 0.12 * spaces_after_stops


def words(text: str) -> list[str]:
    """Words, each with the space before it, and the parts of names in CamelCase."""
    return re.split(r"(?= )|(?<=[a-z]{4})(?=[A-Z][a-z])", text)


def paragraph(text: str, ems: float, *, position: str = "t", style: str = r"\raggedright") -> str:
    """LaTeX that prints `text` within `ems`. TeX cuts a word only if it is longer than that."""
    if text_width(text) <= ems + 1e-9:  # a column is often exactly as wide as its longest cell
        return escape(text)
    source = ""
    for word in words(text):
        for part in _letters(word) if text_width(word.strip()) > ems + 1e-9 else [word]:
            may_break = source and source[-1] != " " and part[0] != " "
            source += r"\allowbreak{}" * bool(may_break) + escape(part)
    return rf"\parbox[{position}]{{{ems:.2f}em}}{{{style}\strut {source}\strut}}"


def count_lines(text: str, ems: float) -> int:
    """Estimate the lines of a `paragraph`."""
    share = ems / max(text_width(text), ems)
    return 1 if share > 0.999 else len(wrap(text, max(int(share * len(text)), 1)))
