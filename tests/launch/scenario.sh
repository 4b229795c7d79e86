# shellcheck shell=bash
# Functions for the scripts of the launch tests, which run in a scratch folder. $JOB is job.c's program.
set -eu
ulimit -c 0

# usage: eventually COMMAND...
eventually() {
    local deadline=$((SECONDS + 60))
    until "$@"; do
        ((SECONDS < deadline)) || { echo "waited in vain for: $*" && cat errors && exit 1; }
        sleep 0.02
    done
}

# usage: start RANKS COMMAND...
# Starts a job in the background, and waits until each rank has announced itself.
start() {
    : >announced
    "${@:2}" >announced 2>errors </dev/null &
    launcher=$!
    eventually has_announced "$1"
    agents=$(for rank in $(seq 0 $(($1 - 1))); do parent_of "$(pid_of "$rank")"; done)
    started=$EPOCHREALTIME
}

has_announced() { (($(wc -l <announced) >= $1)); }
pid_of() { awk -v rank="$1" '$1 == rank { print $2 }' announced; }
parent_of() { awk '$1 == "PPid:" { print $2 }' "/proc/$1/status"; }

has_ended() {
    local pid
    for pid; do
        ! grep -qsE '^State:\s+[^Z[:space:]]' "/proc/$pid/status" || return 1
    done
}

# Waits until the launcher, the ranks and their parents have all gone, and says how the job ended.
finish() {
    local status=0
    # shellcheck disable=SC2046,SC2086 # Lists of numbers.
    eventually has_ended "$launcher" $agents $(cut -d ' ' -f 2 announced)
    wait "$launcher" || status=$?
    cat errors
    echo "status $status, nothing left after $(((${EPOCHREALTIME/./} - ${started/./}) / 1000)) ms"
}
