# shellcheck shell=bash
# Builds programs for a mock of another MPI, which is in ./own, in the current folder.
sources=$(dirname "${BASH_SOURCE[0]}")
variant=$(dirname "$(dirname "$(command -v mpiexec)")")

# usage: library FILE [OPTION...]
# With no source among the options, it is empty.
library() {
    mkdir -p "$(dirname "$1")"
    gcc -shared -fPIC -o "$1" -Wl,-soname,"${1##*/}",--no-as-needed -xc /dev/null -xnone "${@:2}"
}

# usage: mock [NAME [OPTION...]]
mock() { library "own/${1-libmpi.so.12}" "$sources/mock_mpi.c" "${@:2}"; }

# usage: user FILE [OPTION...]
# It has a DT_RPATH, unless an option says --enable-new-dtags. A file named *.so is a plugin.
user() {
    local kind=()
    [[ $1 != *.so ]] || kind=(-shared -fPIC)
    # shellcheck disable=SC2016 # The loader expands it.
    gcc "${kind[@]}" -I"$variant/include" "$sources/user.c" -o "$1" -Wl,--no-as-needed,--disable-new-dtags,-rpath,'$ORIGIN/own' "${@:2}"
}

# usage: starter [OPTION...]
starter() { gcc "$sources/starter.c" -o starter "$@"; }
