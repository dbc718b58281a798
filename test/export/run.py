"""With arguments, only the tests whose names contain one of them run."""

import sys

from export import test_chats, test_folders, test_gguf
from oracle.run import run_tests

if __name__ == "__main__":
    sys.exit(run_tests([*test_folders.tests(), *test_gguf.tests(), *test_chats.tests()]))
