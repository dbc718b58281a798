"""Writes data/tokenizer/unicode_table.h: the class of every code point in GPT-2's pre-split.

    python test/tools/unicode_table.py > data/tokenizer/unicode_table.h

The classes are read off the `tokenizers` package itself, so they follow the Unicode version of its
regular expressions, which need not be Python's. So is \\w, which an added token's single_word asks.
"""

import itertools
import sys
import textwrap

import tokenizers

CODE_POINTS = 0x110000
SURROGATES = range(0xD800, 0xE000)
OTHER, LETTER, NUMBER, SPACE = range(4)  # as in data/tokenizer/unicode.h
WORD = 4  # added to the class
PATTERNS = {LETTER: r"\p{L}", NUMBER: r"\p{N}", SPACE: r"\s"}
# A letter that each version of Unicode was the first to have, newest first.
FIRST_LETTERS = {"17.0": "\U000323b0", "16.0": "\U000105c0", "15.1": "\U0002ebf0"}


def classify() -> list[int]:
    """The class of each code point. Surrogates are no characters, and count as OTHER."""
    classes = [OTHER] * CODE_POINTS
    everything = "".join(chr(code) for code in range(CODE_POINTS) if code not in SURROGATES)
    for kind, pattern in PATTERNS.items():
        keep = tokenizers.normalizers.Replace(tokenizers.Regex(f"[^{pattern}]+"), "")
        for character in keep.normalize_str(everything):
            classes[ord(character)] = kind
    return classes


def word_characters() -> list[int]:
    """The code points before which a single_word token is not found."""
    probe = tokenizers.Tokenizer(tokenizers.models.WordLevel({"other": 0}, unk_token="other"))
    probe.add_tokens([tokenizers.AddedToken("<>", single_word=True)])
    codes = (code for code in range(CODE_POINTS) if code not in SURROGATES)
    return [code for code in codes if probe.encode("<>" + chr(code)).ids == [0]]


def main() -> None:
    classes = classify()
    version = next(name for name, new in FIRST_LETTERS.items() if classes[ord(new)] == LETTER)
    for code in word_characters():
        classes[code] += WORD
    runs = (next(run) for _, run in itertools.groupby(range(CODE_POINTS), classes.__getitem__))
    entries = " ".join(f"0x{first << 4 | classes[first]:06x}," for first in runs)
    lines = [
        f"// Unicode {version}, as in tokenizers {tokenizers.__version__}."
        " Written by test/tools/unicode_table.py.",
        "// Each entry starts a run of one class. Its last hexadecimal digit is the UnicodeClass,",
        "// plus 4 for \\w, and the others are the run's first code point.",
        "#pragma once\n\n#include <stdint.h>\n\n// clang-format off",
        "static const uint32_t unicode_runs[] = {",
        textwrap.fill(entries, 100, initial_indent="    ", subsequent_indent="    "),
        "};\n// clang-format on\n",
    ]
    sys.stdout.write("\n".join(lines))


if __name__ == "__main__":
    main()
