#!/bin/sh
# Short runs of each pipeline that has threads: with saves, a resume, and a stop by SIGINT.
# Usage: runs.sh PROGRAM
set -eu
train=$1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

run() {
    out=$1
    shift
    exec "$train" --layers 2 --heads 2 --width 32 --context 8 --batch 2 --device cpu --threads 2 \
        --isa portable --quantize-above 256 --swap-min-size 64 --eval-batches 1 --sample-every 0 \
        --save-every 2 --quiet --out "$out" "$@"
}

# Stops a run after its first checkpoint, and takes it two steps further.
check() {
    echo "  RUN  $*"
    rm -rf run
    run run --steps 100000 "$@" 2>log &
    child=$!
    while [ ! -e run/latest ] && kill -0 "$child" 2>/dev/null; do sleep 0.05; done
    kill -INT "$child" || true
    wait "$child" || { cat log >&2; exit 1; }
    step=$(readlink run/latest | sed 's/step-0*//')
    "$train" --resume run --stop-after $((step + 2)) --device cpu --threads 2 --isa portable --quiet
}

for preset in offload swap disk; do
    check --optimizer "$preset" --moment1 4bit-ratio --moment2 4bit-root
    check --optimizer "$preset" --offload-fraction 0.6 --accumulate 2
done
check --optimizer disk --moment1 4bit --moment2 factored --offload-fraction 0.8 --disk-fraction 0.5
check --weights host --width 16 --vocab 1100 --optimizer swap --clip 0
check --weights disk --width 16 --vocab 1100 --optimizer minimal --state disk --accumulate 2
