"""Reads the machine code that nvcc made, with cuobjdump.

sass.py kernels OBJECT...   none spills, and the hot ones use the instructions that they should
sass.py same OURS THEIRS    two builds of the probes are the same, operand for operand
"""

import difflib
import re
import subprocess
import sys

TENSOR_CORE_PIPELINE = {"HMMA", "LDSM", "LDGSTS"}  # mma, ldmatrix, cp.async
WIDE_ACCESSES = {"LDG.128", "STG.128"}  # 16 bytes at a time
# Kernels that must exist, and the instructions that every instance must have.
KERNELS = {
    "matmul_tensor_kernel": TENSOR_CORE_PIPELINE,
    r"attention_tensor_forward\w*_kernel": TENSOR_CORE_PIPELINE,
    r"attention_tensor_(?!forward)\w+_kernel": TENSOR_CORE_PIPELINE,
    "adamw_update_kernel": set(),
    "rms_norm_kernel": WIDE_ACCESSES,
    "rms_norm_backward_kernel": WIDE_ACCESSES,
    "rotary_table_kernel": set(),
    "rotate_kernel": WIDE_ACCESSES,
    "swiglu_kernel": WIDE_ACCESSES,
    "swiglu_backward_kernel": WIDE_ACCESSES,
}
PROBES = {
    "probe_load": {"LDSM"},
    "probe_multiply": {"HMMA"},
    "probe_copy": {"LDGSTS", "LDGDEPBAR", "DEPBAR"},
}

Code = dict[str, list[str]]  # each kernel's instructions


def dump(option: str, path: str) -> str:
    return subprocess.check_output(["cuobjdump", option, path], text=True)


def read_code(path: str) -> Code:
    _, *pieces = re.split(r"Function : (\S+)", dump("--dump-sass", path))
    return {
        name: re.findall(r"/\*[0-9a-f]{4,}\*/\s+(.*?)\s*;", text)
        for name, text in zip(pieces[::2], pieces[1::2], strict=True)
    }


def opcodes(instructions: list[str]) -> set[str]:
    """Without the predicate before: each alone, and with each one of its modifiers."""
    found = set()
    for line in instructions:
        opcode, *modifiers = re.sub(r"^@\S+\s+", "", line).split()[0].split(".")
        found |= {opcode, *(f"{opcode}.{modifier}" for modifier in modifiers)}
    return found


def missing_instructions(code: Code, wanted: dict[str, set[str]]) -> list[str]:
    faults = []
    for pattern, needed in wanted.items():
        names = [name for name in code if re.search(pattern, name)]
        if not names:
            faults.append(f"there is no kernel {pattern}")
        faults += [f"{name} has no {op}" for name in names for op in needed - opcodes(code[name])]
    return faults


def check_kernels(*objects: str) -> tuple[int, list[str]]:
    code: Code = {}
    faults = []
    for path in objects:
        kernels = read_code(path)
        code |= kernels
        # A spill goes to the stack, and so does an array that is not indexed by constants.
        usage = dump("--dump-resource-usage", path)
        stacks = dict(re.findall(r"Function (\S+):\s+REG:\d+ STACK:(\w+)", usage))
        for name in kernels:
            if stacks[name] != "0":
                faults.append(f"{name} in {path} has {stacks[name]} bytes of stack or spills")
    return len(code), faults + missing_instructions(code, KERNELS)


def check_same(our_path: str, their_path: str) -> tuple[int, list[str]]:
    ours, theirs = read_code(our_path), read_code(their_path)
    faults = missing_instructions(ours, PROBES)
    for name in sorted(ours | theirs):
        # CuTe's cp.async hints at a prefetch into L2, which changes no result.
        our_lines, their_lines = (
            [line.replace(".LTC128B", "") for line in code.get(name, [])] for code in (ours, theirs)
        )
        if our_lines != their_lines:
            difference = difflib.unified_diff(their_lines, our_lines, "CuTe", "ours", lineterm="")
            faults.append("\n".join([f"{name} differs from CuTe's", *difference]))
    return len(ours), faults


def main() -> int:
    check, *paths = sys.argv[1:]
    count, faults = check_kernels(*paths) if check == "kernels" else check_same(*paths)
    for fault in faults:
        print("FAIL", fault)
    print(f"{count} kernels' machine code read, {len(faults)} faults")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
