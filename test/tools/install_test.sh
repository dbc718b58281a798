#!/bin/sh
# Tries cli/install/install.mk as a user would, in a temporary folder and without the network.
set -eu

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 1' INT TERM
# Each make below is a user's own, and a quick one.
unset MAKEFLAGS MAKELEVEL BUILD PROGRAM PREFIX DESTDIR
export CFLAGS=-O0 NVCC=''

fail() {
    echo "test-install: $*" >&2
    exit 1
}

# quietly COMMAND...: it must succeed. Its output stays in $work/log.
quietly() {
    "$@" >"$work/log" 2>&1 || {
        cat "$work/log" >&2
        fail "failed: $*"
    }
}

check_man_page() {
    train=$1 page=$2
    others=$("$train" --help | sed -n '/^Other commands/,$s/^  \([a-z][a-z]*\).*/\1/p')
    [ -n "$others" ] || fail "--help lists no commands"
    sed 's/\\-/-/g; s/\\f[BIR]//g' "$page" >"$work/page"
    for command in '' $others; do
        grep -q "^train $command" "$work/page" || fail "the man page lacks the command $command"
        terms=$("$train" ${command:+"$command"} --help | sed -n 's/^  \([-a-z0-9][^ ]*\).*/\1/p')
        [ -n "$terms" ] || fail "train $command --help lists nothing"
        for term in $terms; do
            grep -qE -- "^(train )?$term( |\$)" "$work/page" || fail "the man page lacks $term"
        done
    done
    warnings=$(groff -man -ww -z "$page" 2>&1) || fail "groff failed: $warnings"
    [ -z "$warnings" ] || fail "$warnings"
}

# check_install TREE: builds and installs without test/, and trains with the tree moved away.
check_install() {
    stage="$work/a stage" prefix="/opt/Ada's  tools"
    mv "$1/test" "$work/test aside"
    (umask 077 && quietly make -C "$1" install DESTDIR="$stage" PREFIX="$prefix")
    mv "$work/test aside" "$1/test"
    [ -z "$(find "$stage" ! -perm -444)" ] || fail "not everyone can read what was installed"
    mv "$1" "$1.gone"
    train=$stage$prefix/bin/train
    (cd "$work" && quietly "$train" --steps 2 --batch 2 --layers 1 --width 32 --eval-batches 1)
    [ -s "$work/runs/001/latest/model.safetensors" ] || fail "the run left no checkpoint"
    check_man_page "$train" "$stage$prefix/share/man/man1/train.1"
    mv "$1.gone" "$1"
    quietly make -C "$1" uninstall DESTDIR="$stage" PREFIX="$prefix"
    [ -z "$(find "$stage" ! -type d)" ] || fail "uninstall left files"
    rm -r "$stage" "$work/runs"
}

# As under sudo, the second make would find other optional parts than the first did.
check_install_keeps_the_build() {
    touch "$work/before"
    quietly env STB= make -C "$1" install DESTDIR="$work/again"
    [ -z "$(find "$1" -newer "$work/before")" ] || fail "install after make wrote in the tree"
    touch "$1/train.c"
    quietly make -C "$1" install DESTDIR="$work/again"
    grep -q 'CC  train.c' "$work/log" || fail "install took a program older than its source"
}

check_dist_is_the_same() {
    mkdir -p "$1/test/__pycache__"
    touch "$1/test/__pycache__/stale.pyc"
    quietly make -C "$1" dist
    tar -tzf "$1/$name.tar.gz" | diff "$work/files" - || fail "the tarball of $1 has other files"
}

check_download() {
    export HF_ENDPOINT="file://$work/hub/"
    hub=$work/hub/openai-community/gpt2/resolve/main
    mkdir -p "$hub"
    for file in config.json vocab.json merges.txt tokenizer.json tokenizer_config.json; do
        echo "this is $file" >"$hub/$file"
    done
    if make -C "$1" gpt2 >"$work/log" 2>&1; then fail "make gpt2 passed without the weights"; fi
    grep -q 'cannot fetch .*model.safetensors' "$work/log" || fail "the missing file is not named"
    [ ! -e "$1/gpt2/model.safetensors" ] || fail "a failed download got its name"

    # The capitals survive only if the download resumes.
    printf 'first, second' >"$hub/model.safetensors"
    printf 'FIRST' >"$1/gpt2/model.safetensors.part"
    quietly make -C "$1" gpt2
    printf 'FIRST, second' >"$hub/model.safetensors"
    diff -r "$hub" "$1/gpt2" || fail "the download differs from its source"

    rm -r "$hub"
    quietly make -C "$1" gpt2
}

# A name of its own leaves the user's tarball alone.
name=adamant-test-$$
quietly cli/install/dist.sh "$name"
mv "$name.tar.gz" "$work"
tar -xzf "$work/$name.tar.gz" -C "$work"
quietly make -C "$work/$name" dist
tarball=$(echo "$work/$name"/adamant-*.tar.gz)
tar -tzf "$work/$name.tar.gz" | cut -d/ -f2- >"$work/names"
name=$(basename "$tarball" .tar.gz)
sed "s,^,$name/," "$work/names" >"$work/files"
tar -xzf "$tarball" -C "$work"

# The repository is made from the tarball, so that it has the changes not yet committed.
cp -R "$work/$name" "$work/origin"
quietly git -C "$work/origin" init
quietly git -C "$work/origin" add .
quietly git -C "$work/origin" -c user.name=test -c user.email=test@example.com \
    -c commit.gpgsign=false commit -m source
quietly git clone "file://$work/origin" "$work/a clone"

# The tarball is built as with nothing but a compiler, and the clone with what this machine has.
(
    export STB='' PCRE2='' UTF8PROC='' LIBCURL=''
    check_install "$work/$name"
)
# The two trees have the same files, so only what knows of the libraries is compiled again.
cp -R "$work/$name/build" "$work/a clone"
check_install "$work/a clone"
parts=$("$work/$name/train" info | grep -cE '^(images|pcre2|utf8proc|libcurl) +not built in')
[ "$parts" = 4 ] || fail "a library that was left out is built in"
for tree in "$work/$name" "$work/a clone"; do
    check_dist_is_the_same "$tree"
    echo "ok  install, train, man page, uninstall and dist from $(basename "$tree")"
done
[ "$("$tree/train" --version)" = "Adamant ${name#adamant-}" ] || fail "$name has the wrong version"
check_install_keeps_the_build "$tree"
echo "ok  install builds only what is out of date"
check_download "$tree"
[ -z "$(git -C "$tree" status --porcelain)" ] || fail "git does not ignore all that make wrote"
echo "ok  make gpt2"
