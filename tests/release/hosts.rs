//! `weft verify` on played hosts, whose names say what is wrong with them. All run here, over loopback.

use super::verification::intercept;
use super::*;
use crate::support::peer;

/// The clock is played too, so that no verdict depends on this machine's load.
const LAYER: &str = r#"
#include <stdlib.h>
#include <string.h>
static double now, step;
static int is(const char *kind) { return strncmp(getenv("PMI_HOSTNAME"), kind, strlen(kind)) == 0; }
double MPI_Wtime(void) { return now; }
int MPI_Init(int *count, char ***words) {
    while (is("hung")) pause();
    if (is("cut")) exit(3);
    PMPI_Init(count, words);
    step = is("slow") ? 0.02 : 0.002;
    return PMPI_Allreduce(MPI_IN_PLACE, &step, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
}
int MPI_Recv(void *into, int count, MPI_Datatype type, int from, int tag, MPI_Comm comm, MPI_Status *status) {
    PMPI_Recv(into, count, type, from, tag, comm, status);
    *(char *)into ^= is("wrong");
    now += step;
    return MPI_SUCCESS;
}
int MPI_Waitall(int count, MPI_Request requests[], MPI_Status statuses[]) {
    now += step;
    return PMPI_Waitall(count, requests, statuses);
}
"#;

const PROBE: &str = r#"case $HOSTS in
    *cut*) echo "FAILED: on $PMI_HOSTNAME, no packet was acknowledged"; exit 1 ;;
    *bare*) echo "unsupported: on $PMI_HOSTNAME, there is no adapter"; exit 1 ;;
esac
echo "measured: bytes=1 latency_us=750 bandwidth_mb_s=1"; echo "checked: plain verbs""#;

fn played(fabric: &str, settings: &str) -> Scratch {
    let scratch = scratch();
    let ssh = scratch.script(
        "ssh",
        r#"for word; do [ "$word" != dead ] || { echo "No route to host" >&2; exit 255; }; done; exec sh -c "$word""#,
    );
    scratch.script("probe", PROBE);
    let env = format!("{{ WEFT_SSH = {ssh:?}, WEFT_TRANSPORTS = 'shm,tcp', WEFT_TCP_INTERFACES = 'lo' }}");
    let config = config("1.0.0", &format!("[verify]\nenv = {env}\n{settings}"));
    scratch.write("weft.toml", config.replace("['tcp']", &format!("['{fabric}']")));
    seed(&scratch, "root");
    scratch.weft(&["build", "--prefix", "root"]).succeeds();
    intercept(&scratch, &HOME.replace("-tcp", &format!("-{fabric}")), LAYER);
    scratch
}

fn verify(scratch: &Scratch, arguments: &str) -> std::process::Command {
    scratch.weft(&Vec::from_iter(
        "verify --prefix root --flow every-host".split(' ').chain(arguments.split(' ')),
    ))
}

/// Returns each fault's hosts, slowness and cause.
fn faults(result: &Value) -> Vec<String> {
    let fault = |it: &Value| format!("{} {} {}", it["hosts"], it["slow"], it["cause"]).replace('"', "");
    result["host_faults"].as_array().unwrap().iter().map(fault).collect()
}

#[test]
fn the_failing_and_slow_hosts_of_an_allocation_are_named_and_their_partners_are_not() {
    let scratch = played("tcp", "");
    let mut command = verify(&scratch, "--junit junit.xml");
    command.env("LSB_JOBID", "7").env("LSB_MCPU_HOSTS", "a 4 dead 4 wrong 4 b 4 c 4 slow 4 d 4");
    let ran = command.exits(1);
    ran.says("of 7 hosts, failing: dead, wrong; slow: slow\n").says("wrong: it printed \"FAILED: rank");
    ran.says("slow: its latency is 10000.00 us, where 1000.00 is usual");
    assert_holds(&scratch.read("junit.xml"), "failing: dead, wrong");
    assert_holds(&scratch.read(format!("root/verification/logs/{VARIANT}/every-host.log")), "HOSTS=a,dead");
    scratch.weft(&["notes", "--prefix", "root"]).succeeds();
    assert_holds(&flat(&scratch.read("root/notes/weft_release_notes.txt")), "failing: dead, wrong");

    scratch.write("hosts", "a\na\nb\nc\n");
    verify(&scratch, "--hostfile hosts").succeeds().says("3 hosts over ").says("1 passed");
    verify(&scratch, "--json").succeeds().says("name some with --hosts");
    verify(&scratch, "--hosts node[3-").exits(2).says("cannot read the hosts");
}

#[test]
fn a_host_that_hangs_is_named_at_the_time_limit() {
    let scratch = played("tcp", "timeout = 5");
    let found = result(&verify(&scratch, "--json --hosts a,b,hung").exits(1).json(), "every-host");
    assert_eq!(faults(&found), ["[hung] false null"]);
    assert_eq!(found["host_faults"][0]["reason"], "run was ended at the time limit of 5 s");
}

#[test]
fn a_played_probe_tells_a_broken_fabric_from_a_broken_mpi() {
    let scratch = played("verbs", "");
    let variant = VARIANT.replace("-tcp", "-verbs");
    let run = |more: &str| verify(&scratch, &format!("--flow fabric-probe --variant {variant} {more}"));

    run("--probe probe --hosts n[1-2]")
        .succeeds()
        .says("latency 1000.00 us, beside 750.00 us of plain verbs");
    let found =
        result(&run("--json --probe probe --hosts a,b,cut,c,wrong,dead").exits(1).json(), "every-host");
    assert_eq!(faults(&found), ["[cut] false fabric", "[wrong] false mpi", "[dead] false null"]);
    run("--probe probe --hosts a,b,wrong")
        .exits(1)
        .says("failing: wrong; plain verbs work, so the fault is in the MPI");

    run("--probe probe --hosts bare1,bare2")
        .succeeds()
        .says("1 passed, 0 failed, 1 not run")
        .says("no adapter");
    run("--probe probe --hosts bare1,b,c").exits(1).says("failing: bare1");
    scratch
        .weft(&["verify", "--prefix", "root", "--flow", "transport-tcp", "--hosts", "a,b"])
        .exits(2)
        .says("none of the chosen flows tries each host");
    run("--hosts a").succeeds().says("`weft verify --build-probe` builds it");
    run("--build-probe").env("PATH", "/nowhere").exits(1).says("cannot run cargo").says("libclang");
}

/// The clocks are real here, so any host may be found slow.
#[test]
#[ignore = "needs root; make test-release runs it"]
fn every_kind_of_launcher_reaches_real_hosts() {
    let scratch = scratch();
    let stacks =
        ["mpich", "openmpi"].map(|name| format!("[stack.{name}]\nprefix = {:?}\n", peer(name))).concat();
    let srun = "[verify]\nhost_launcher = 'srun --mpi=pmi2 -n $RANKS -N $NODES -w $HOSTS'";
    for (root, more) in [("root", &*stacks), ("direct", srun)] {
        seed(&scratch, root);
        scratch.write("weft.toml", config("1.0.0", more));
        scratch.weft(&["build", "--prefix", root]).succeeds();
    }
    let [hosts, slurm] = ["with-hosts", "with-slurm"].map(|name| checkout("tests/lab").join(name));
    scratch.command(&slurm).arg("--fetch").succeeds();
    let verify = r#"verify() { name=$1; shift; "$@" --json --flow every-host >"$name" || :; }
        verify ssh "$0" verify --prefix root --hosts 'node[1-3]'
        verify slurm salloc -N 4 "$0" verify --prefix root --variant weft
        verify srun salloc -N 4 "$0" verify --prefix direct"#;
    let ran = scratch
        .command(hosts)
        .arg(slurm)
        .args(["sh", "-c", verify, WEFT])
        .run_within(Duration::from_secs(900));
    for (name, variants, hosts) in [("ssh", 3, 3), ("slurm", 1, 4), ("srun", 1, 4)] {
        let report: Value = serde_json::from_str(&scratch.read(name)).expect(&ran.stderr);
        let results = Vec::from_iter(report["variants"].as_array().unwrap().iter().map(|it| &it["flows"][0]));
        assert_eq!(results.len(), variants);
        for result in results {
            assert!(
                result["hosts"] == hosts && !result["reason"].to_string().contains("failing"),
                "{name}: {result}"
            );
        }
    }
}
