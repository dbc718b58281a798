#!/bin/sh
# Runs one fuzzing target, and sums it up in a line. Usage: run.sh BUILD_FOLDER TARGET SECONDS
set -eu
program=$(realpath "$1")/fuzz_$2
folder=$(realpath "$1")/$2
python3 test/fuzz/seeds.py "$2" "$folder"

# The targets write and sync small files, which is far quicker in memory.
scratch=$(mktemp -d -p /dev/shm 2>/dev/null || mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'exit 1' INT TERM
cd "$scratch"

# No input is above 8 KiB, so a parser that asks for 8 MiB at once has believed a size it was told.
# A template may build a large value, up to its own bound on memory.
if [ "$2" = jinja ]; then most_mb=80; else most_mb=8; fi
if ! "$program" "$folder/corpus" -dict="$folder/dictionary" -max_total_time="$3" -max_len=8192 \
    -malloc_limit_mb="$most_mb" -timeout=10 -close_fd_mask=2 -artifact_prefix="$folder/" \
    >"$folder/log" 2>&1; then
    sed -n '/ERROR\|runtime error/,$p' "$folder/log"
    echo "fuzz $2: FAILED; see $folder/log, and give $program the input that it names"
    exit 1
fi
awk -v target="$2" '$2 == "DONE" {
    printf "fuzz %s: no findings in %s executions, which covered %s edges\n", target, substr($1, 2), $4
}' "$folder/log"
