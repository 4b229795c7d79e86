//! The real fabric probe, between two Soft-RoCE devices of the guest that stand for two hosts.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde_json::Value;

use crate::support::{Run, WEFT, checkout, scratch};

const LIMIT: Duration = Duration::from_secs(1200);

const CONFIG: &str = r#"
[distribution]
name = "acme"
version = "1.0.0"
[compiler.gcc]
cc = "gcc"
[stack.weft]
fabrics = ["verbs"]
[verify]
timeout = 300
host_launcher = 'mpiexec -launcher fork -n $RANKS -ppn 1 -hosts $HOSTS "$TEST/on-host"'
[verify.env]
WEFT_TRANSPORTS = "verbs"
WEFT_NETWORK_TIMEOUT = "5"
"#;

/// Each host has the device of its name. A GID that does not exist breaks only the MPI.
const ON_HOST: &str = r#"export WEFT_VERBS_DEVICE=$PMI_HOSTNAME
[ "$1" != ./pingpong ] || [ ! -e "$TEST/broken" ] || export WEFT_VERBS_GID_INDEX=200
exec "$@""#;

const IN_GUEST: &str = r#"set -e
export PATH=/usr/sbin:/usr/bin
verify() { "$1" verify --prefix root --json --hosts end0,end1 --flow fabric-probe --flow every-host >"$2.json" || :; }
ip link add wire0 type veth peer name wire1
for n in 0 1; do
    sysctl -qw net.ipv4.conf.all.accept_local=1 net.ipv4.conf.wire$n.accept_local=1
    ip address add 203.0.113.1$n/24 dev wire$n
    ip link set wire$n up
done
for n in 0 1; do rdma link add end$n type rxe netdev wire$n; done
verify "$1" working
touch broken
verify "$1" broken-mpi
rm broken
for n in 0 1; do tc qdisc replace dev wire$n root netem loss 100%; done
verify "$1" cut
rdma link delete end1
"$1" verify --prefix root --json --hosts end0,end1 --flow fabric-probe >lost-adapter.json || :"#;

#[test]
#[ignore = "make test-rdma"]
fn the_probe_tells_a_cut_link_from_a_broken_mpi() {
    let scratch = scratch();
    scratch.write("weft.toml", format!("{CONFIG}TEST = {:?}\n", scratch.path()));
    scratch.script("on-host", ON_HOST);
    scratch.weft(&["build", "--prefix", "root"]).succeeds();
    let mut build = Command::new(WEFT);
    build.current_dir(scratch.path()).args([
        "verify",
        "--prefix",
        "root",
        "--build-probe",
        "--flow",
        "module",
    ]);
    let built = build
        .env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("fabric-probe"))
        .run_within(LIMIT);
    assert!(built.status.success(), "{built}");

    let mut guest = Command::new(checkout("tests/lab/rdma-vm"));
    guest.current_dir(scratch.path()).args(["--timeout", &LIMIT.as_secs().to_string(), "--"]);
    let ran = guest.arg(scratch.script("in-guest", IN_GUEST)).arg(WEFT).run_within(2 * LIMIT);
    assert!(ran.status.success(), "{ran}");
    let flows = |name: &str| {
        let report: Value = serde_json::from_str(&scratch.read(format!("{name}.json"))).expect(&ran.stderr);
        let flows = report["variants"][0]["flows"].clone();
        for flow in flows.as_array().unwrap() {
            println!(
                "{name}: {} {} {} {} s {}",
                flow["flow"], flow["status"], flow["reason"], flow["seconds"], flow["host_faults"]
            );
        }
        [flows[0].clone(), flows[1].clone()]
    };
    let [working, broken, cut, lost] = ["working", "broken-mpi", "cut", "lost-adapter"].map(flows);

    let [probe, mpi] = working;
    assert_eq!([&probe["status"], &mpi["status"]], ["passed"; 2]);
    assert_eq!(probe["libraries"], serde_json::json!([]));
    assert_eq!(probe["carriers"][0]["emulated"], true);
    assert!(mpi["fabric_latency_us"].is_f64());
    assert_eq!(mpi["fabric_latency_us"], probe["measurements"][0]["latency_us"]);

    let [probe, mpi] = broken;
    assert_eq!([&probe["status"], &mpi["status"], &mpi["cause"]], ["passed", "failed", "mpi"]);

    let [probe, mpi] = cut;
    assert_eq!(probe["reason"], "of 2 hosts, failing: end0 with end1");
    assert!(probe["host_faults"][0]["reason"].as_str().unwrap().contains("no packet was acknowledged"));
    assert_eq!([&mpi["status"], &mpi["cause"]], ["failed", "fabric"]);

    assert_eq!(lost[0]["reason"], "of 2 hosts, failing: end1");
}
