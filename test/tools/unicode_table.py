"""Writes data/tokenizer/unicode_table.h: what the tokenizer's stages ask about each code point.

    python test/tools/unicode_table.py > data/tokenizer/unicode_table.h

The answers are read off the `tokenizers` package itself, so they follow the versions of Unicode in
its parts, which need not be Python's.
"""

import itertools
import sys
import textwrap
import unicodedata

import tokenizers

CODE_POINTS = 0x110000
SURROGATES = range(0xD800, 0xE000)
OTHER, LETTER, NUMBER, SPACE = range(4)  # as in data/tokenizer/unicode.h
WORD, DIGIT, NFC_BASE, NFC_ACTIVE = 0x04, 0x08, 0x10, 0x20  # added to the class
CODES = [code for code in range(CODE_POINTS) if code not in SURROGATES]
PATTERNS = {LETTER: r"\p{L}", NUMBER: r"\p{N}", SPACE: r"\s"}
# A letter that each version of Unicode was the first to have, newest first.
FIRST_LETTERS = {"17.0": "\U000323b0", "16.0": "\U000105c0", "15.1": "\U0002ebf0"}


def classify() -> list[int]:
    """The class of each code point. Surrogates are no characters, and count as OTHER."""
    classes = [OTHER] * CODE_POINTS
    everything = "".join(map(chr, CODES))
    for kind, pattern in PATTERNS.items():
        keep = tokenizers.normalizers.Replace(tokenizers.Regex(f"[^{pattern}]+"), "")
        for character in keep.normalize_str(everything):
            classes[ord(character)] = kind
    return classes


def word_characters() -> list[int]:
    """The code points before which a single_word token is not found."""
    probe = tokenizers.Tokenizer(tokenizers.models.WordLevel({"other": 0}, unk_token="other"))
    probe.add_tokens([tokenizers.AddedToken("<>", single_word=True)])
    return [code for code in CODES if probe.encode("<>" + chr(code)).ids == [0]]


def digits() -> list[int]:
    split = tokenizers.pre_tokenizers.Digits(individual_digits=True).pre_tokenize_str
    return [code for code in CODES if len(split("a" + chr(code))) == 2]


def nfc_roles() -> dict[int, int]:
    """A character is active if NFC changes it, reorders it, or composes it with an earlier one."""
    compose = tokenizers.normalizers.NFC().normalize_str
    decompose = tokenizers.normalizers.NFD().normalize_str
    bases, active = set(), set()
    for character in map(chr, CODES):
        parts = decompose(character)
        if compose(character) != character:
            active.add(character)
        elif parts != character:
            bases |= {character, parts[0]}
            active |= set(parts[1:])
        elif unicodedata.combining(character):
            between = f"\u0345{character}\u0334"  # the highest combining class, and the lowest
            if decompose(between) != between:
                active.add(character)
    return {ord(character): NFC_BASE for character in bases} | {
        ord(character): NFC_ACTIVE for character in active
    }


def main() -> None:
    classes = classify()
    version = next(name for name, new in FIRST_LETTERS.items() if classes[ord(new)] == LETTER)
    for code in word_characters():
        classes[code] += WORD
    for code in digits():
        classes[code] += DIGIT
    for code, role in nfc_roles().items():
        classes[code] += role
    runs = (next(run) for _, run in itertools.groupby(range(CODE_POINTS), classes.__getitem__))
    entries = " ".join(f"0x{first << 8 | classes[first]:07x}," for first in runs)
    lines = [
        f"// Unicode {version}, as in tokenizers {tokenizers.__version__}."
        " Written by test/tools/unicode_table.py.",
        "// Each entry starts a run of like characters. Its last byte is the UnicodeClass, plus 4",
        "// for \\w, 8 for a digit and 16 times the NfcRole. The rest is the first code point.",
        "#pragma once\n\n#include <stdint.h>\n\n// clang-format off",
        "static const uint32_t unicode_runs[] = {",
        textwrap.fill(entries, 100, initial_indent="    ", subsequent_indent="    "),
        "};\n// clang-format on\n",
    ]
    sys.stdout.write("\n".join(lines))


if __name__ == "__main__":
    main()
