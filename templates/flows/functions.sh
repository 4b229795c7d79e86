# shellcheck shell=sh
# Every step of a flow starts with these functions, and with `launch`.

# lacks REASON: ends a `needs` step, so that the flow is reported as not run.
lacks() {
    echo "$*"
    exit 1
}

# in_suite NAME: prints the first file of that name under the suite's folder.
in_suite() {
    find -L "$SUITE_DIR" -name "$1" -type f | sort | head -n 1 | grep .
}

# built_for_variant NAME: the suite has this program, linked to a library that the variant has.
built_for_variant() {
    program=$(in_suite "$1") || lacks "$SUITE_DIR holds neither $1 nor its source"
    for library in $(readelf -d "$program" | sed -n 's/.*(NEEDED).*\[\(libmpi.*\)\]/\1/p'); do
        [ -e "$MPI_PREFIX/lib/$library" ] || [ -e "$MPI_PREFIX/lib64/$library" ] ||
            lacks "$1 was built for $library, which this variant does not have"
    done
}

# take NAME...: copies programs here, away from the MPI that their $ORIGIN would find.
take() {
    for name; do
        program=$(in_suite "$name")
        cp "$program" .
    done
    touch .taken
}

# Programs that were built elsewhere need the variant's libraries even if its module leaves them out.
if [ -e .taken ]; then
    export LD_LIBRARY_PATH="$MPI_PREFIX/lib:$MPI_PREFIX/lib64${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
fi

# copy_suite: makes a private copy of the suite's source in ./source.
copy_suite() {
    cp -Rp "$SUITE_DIR/." source
    chmod -R u+w source
}
