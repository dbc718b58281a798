"""Runs the tests whose names contain one of the arguments, or all, each in a new folder."""

from hub import test_breaks, test_cache, test_commands, test_refusals
from ranks.run import run_tests

if __name__ == "__main__":
    found = vars(test_breaks) | vars(test_refusals) | vars(test_cache) | vars(test_commands)
    run_tests({name: test for name, test in found.items() if name.startswith("test_")}, 300)
