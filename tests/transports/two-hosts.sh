# shellcheck shell=bash
# Makes the hosts `left` and `right`, joined by a cable called eth0 that has no address yet. Like many real hosts,
# both also have a docker0 with one and the same address. The launcher does not depend on the cable.
set -eu
mount -t tmpfs lab /run
ip netns add left
ip netns add right
ip -n left link add eth0 type veth peer name eth0 netns right
for host in left right; do
    ip -n "$host" -batch - <<<'link add docker0 up type bridge
        address add 172.17.0.1/16 dev docker0
        link set eth0 up
        link set lo up'
done

# usage: address LEFT RIGHT [OPTION]
address() {
    ip -n left address add "$1" dev eth0 "${@:3}"
    ip -n right address add "$2" dev eth0 "${@:3}"
}

# usage: ring [MODE]
ring() {
    "$MPIEXEC" -launcher fork -hosts left,right -n 1 "$ON_HOST" left "$RING" "$@" : -n 1 "$ON_HOST" right "$RING" "$@"
}

# usage: ring_until MODE COMMAND...
# Runs COMMAND once the ring is up, and waits for the job to end.
ring_until() {
    { read -r && "${@:2}"; } < <(ring "$1")
    wait $!
}
