#!/bin/sh
# Installs the Debian or Ubuntu packages that are missing, and does nothing if none is.
#
#   setup.sh setup          to build the program, and for `make test` and `make gpt2`
#   setup.sh setup-checks   that, and what the other checks in test/checks.mk use
set -eu

missing=

# need PACKAGES COMMAND...: the packages are missing if the command fails.
need() {
    packages=$1
    shift
    "$@" >/dev/null 2>&1 || missing="$missing $packages"
}

# links COMPILER FLAG...: whether it can build a program that uses the C library.
links() {
    echo 'int main(void) { return 0; }' | "$@" -include stdio.h -x c - -o /dev/null
}

# cc_links FLAG...: the same, for the compiler that the build uses.
cc_links() {
    # shellcheck disable=SC2086 # CC may hold arguments
    links ${CC:-cc} "$@"
}

need "gcc libc6-dev" cc_links
need libstb-dev cc_links -include stb/stb_image_write.h
need libpcre2-dev cc_links -DPCRE2_CODE_UNIT_WIDTH=8 -include pcre2.h -lpcre2-8
need libutf8proc-dev cc_links -include utf8proc.h -lutf8proc
need "libcurl4-openssl-dev ca-certificates" cc_links -include curl/curl.h
need libopenmpi-dev links "${MPICC:-mpicc}" -include mpi.h
need openmpi-bin command -v mpirun
need binutils command -v ar
need make command -v make
need "curl ca-certificates" command -v curl

case " $* " in *" setup-checks "*)
    for tool in git clang clang-format clang-tidy shellcheck valgrind; do
        need $tool command -v $tool
    done
    need gcc links gcc -fsanitize=address,undefined
    need groff-base command -v groff
    need g++ command -v g++
    need qemu-user command -v qemu-aarch64
    if [ "$(uname -m)" = aarch64 ]; then
        need "gcc-x86-64-linux-gnu libc6-dev-amd64-cross" links x86_64-linux-gnu-gcc
    else
        need "gcc-aarch64-linux-gnu libc6-dev-arm64-cross" links aarch64-linux-gnu-gcc
    fi
    need python3-venv python3 -c 'import ensurepip, venv'
    ;;
esac

[ -n "$missing" ] || exit 0

give_up() {
    echo "setup: $1; install these Debian packages or their equivalents:$missing" >&2
    exit 1
}

command -v apt-get >/dev/null || give_up "this system has no apt-get"
as_root=
if [ "$(id -u)" != 0 ]; then
    command -v sudo >/dev/null || give_up "you are not root and there is no sudo"
    as_root=sudo
fi

apt_get() {
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@"
}

echo "setup: installing$missing"
apt_get update || echo "setup: could not refresh every package list; trying with the old ones"
# shellcheck disable=SC2086 # a list of words
apt_get install -y --no-install-recommends $missing >/dev/null || give_up "apt-get failed"
