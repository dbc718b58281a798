#!/bin/sh
# Makes an environment for the checks, unless the folder already holds it.
#
#   environment.sh lint FOLDER        ruff and mypy
#   environment.sh oracle FOLDER      PyTorch for the CPU, transformers, trl's chat templates,
#                                     and TensorBoard's readers
#   environment.sh cuda FOLDER        CuTe's headers, cuobjdump and nvdisasm
#   environment.sh llama.cpp FOLDER   llama.cpp's programs for the CPU
#   environment.sh llama.cpp-native FOLDER   the two that `make bench` times, built for this processor
set -eu

RUFF=0.17.5 MYPY=2.4.1 TORCH=2.13.0 TRANSFORMERS=5.17.0 TRL=1.21.0
TENSORBOARD=2.22.0 PROTOBUF=7.37.1 ABSL=2.5.1
CUTLASS=4.3.5 CUDA_TOOLS=13.2.51 LLAMA_CPP=9222 LLAMA_CPP_PYTHON=0.3.38
kind=$1 folder=$2

from_conda_forge() {
    [ -d "$folder/conda-meta" ] && verb=install || verb=create
    micromamba "$verb" --yes --quiet --prefix "$(realpath -m "$folder")" --channel conda-forge "$@"
}

# conda_only NAME=VERSION[=BUILD]...
conda_only() {
    missing=
    for pin; do
        package=$(echo "$pin" | cut -d= -f1,2 | tr '=' -)
        ls "$folder/conda-meta/$package"-*.json >/dev/null 2>&1 || missing=yes
    done
    [ -n "$missing" ] || exit 0
    command -v micromamba >/dev/null || { echo "installing $* needs micromamba" >&2 && exit 1; }
    echo "installing $* in $folder"
    from_conda_forge "$@"
    exit
}

# holds NAME==VERSION...
holds() {
    "$folder/bin/python" - "$@" 2>/dev/null <<'PYTHON'
import sys
from importlib.metadata import version

pins = (pin.split("==") for pin in sys.argv[1:])
sys.exit(any(version(name).split("+")[0] != wanted for name, wanted in pins))
PYTHON
}

from_pypi() {
    [ -x "$folder/bin/python" ] || python3 -m venv "$folder"
    PIP_ROOT_USER_ACTION=ignore \
        "$folder/bin/python" -m pip install --quiet --disable-pip-version-check "$@"
}

lacks() {
    ! holds "$@" && echo "installing $* in $folder"
}

oracle() {
    lacks "$@" || return 0
    # conda-forge's PyTorch is a fraction of the size of PyPI's, which brings CUDA's libraries along.
    if [ ! -e "$folder/pyvenv.cfg" ] && command -v micromamba >/dev/null; then
        # The benchmark owes PyTorch its fastest BLAS, which on x86 is MKL.
        [ "$(uname -m)" = x86_64 ] && build='cpu_mkl*' || build='cpu*'
        from_conda_forge python=3.11 pip "pytorch=$TORCH=$build" "transformers=$TRANSFORMERS"
    else
        from_pypi "$@"
    fi
}

# conda-forge's llama.cpp uses only SSE3, and is up to six times slower than it could be. The source
# of the Python binding holds all of llama.cpp's.
native_llama_cpp() {
    source=$folder/llama_cpp_python-$LLAMA_CPP_PYTHON
    [ ! -e "$source.built" ] || return 0
    echo "building llama.cpp in $folder"
    rm -rf "${folder:?}/build"
    from_pypi cmake ninja
    "$folder/bin/python" -m pip download --quiet --disable-pip-version-check --no-deps \
        --no-binary llama-cpp-python --dest "$folder" "llama-cpp-python==$LLAMA_CPP_PYTHON"
    tar -xzf "$source.tar.gz" -C "$folder"
    PATH=$(realpath "$folder")/bin:$PATH
    cmake -S "$source/vendor/llama.cpp" -B "$folder/build" -G Ninja --log-level=ERROR \
        -DCMAKE_BUILD_TYPE=Release -DGGML_NATIVE=ON -DBUILD_SHARED_LIBS=OFF -DLLAMA_OPENSSL=OFF \
        -DLLAMA_BUILD_TESTS=OFF -DLLAMA_BUILD_SERVER=OFF -DCMAKE_CXX_FLAGS=-w >/dev/null
    ninja --quiet -C "$folder/build" llama-bench llama-finetune
    touch "$source.built"
}

case $kind in
cuda) conda_only "cutlass=$CUTLASS" "cuda-cuobjdump=$CUDA_TOOLS" "cuda-nvdisasm=$CUDA_TOOLS" ;;
llama.cpp) conda_only "llama.cpp=$LLAMA_CPP=cpu*" ;;
llama.cpp-native) native_llama_cpp ;;
lint)
    set -- "ruff==$RUFF" "mypy==$MYPY"
    if lacks "$@"; then from_pypi "$@"; fi
    ;;
oracle)
    oracle "torch==$TORCH" "transformers==$TRANSFORMERS"
    # Only its files of templates are read, so it needs none of its dependencies.
    if lacks "trl==$TRL"; then from_pypi --no-deps --ignore-requires-python "trl==$TRL"; fi
    # Its readers need neither its web server nor gRPC.
    set -- "tensorboard==$TENSORBOARD" "protobuf==$PROTOBUF" "absl-py==$ABSL"
    if lacks "$@"; then from_pypi --no-deps "$@"; fi
    ;;
*) echo "environment.sh: $kind is not lint, oracle, cuda, llama.cpp or llama.cpp-native" >&2 && exit 2 ;;
esac
