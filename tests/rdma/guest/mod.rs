//! These run as root in the guest, one at a time, in a folder that holds the programs and a link to each variant.
//! The devices are emulated, so they look at data and counters and never at speed.

macro_rules! guest_tests {
    ($(fn $name:ident() $body:block)*) => {$(
        #[test]
        #[ignore = "runs in the guest"]
        fn $name() $body
    )*};
}

mod cache;
mod ceiling;
mod counters;
mod faults;
mod memory;
mod played;
mod ports;
mod suite;
mod windows;

use std::collections::BTreeMap;
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::process::Command;
use std::thread;
use std::time::Duration;

use crate::support::{Ran, Run, clean};

const ROCE: &str = "WEFT_VERBS_DEVICE=rxe0";
/// With sends and writes as long as on hardware.
const ROCE_CM: &str = "WEFT_VERBS_DEVICE=rxe0 WEFT_VERBS_RDMA_CM=on WEFT_VERBS_WRITE_SIZE=64m";
const IWARP: &str = "WEFT_VERBS_DEVICE=siw0";
/// Ranks at both ends of a [`Cable`].
const CABLE: &str = "WEFT_VERBS_DEVICE=end$((PMI_RANK % 2))";
/// A loss that no later packet reveals costs a timeout of the device, and all of a read after a loss is repeated.
const LOSSY: &str = "WEFT_VERBS_ACK_TIMEOUT=10 WEFT_VERBS_READ_SIZE=4k";
/// The suite's options for a short run.
const BRIEFLY: &str = "-m 70000 -s 1 -b 8192 -n 200";

fn here(name: &str) -> PathBuf {
    assert!(std::fs::exists("verbs").unwrap(), "this test runs in the guest: use make test-rdma");
    std::env::current_dir().unwrap().join(name)
}

/// Each rank's shell runs `line`, which finds the programs on its path.
fn job(ranks: usize, line: &str) -> Command {
    job_on("verbs", ranks, line)
}

fn job_on(fabric: &str, ranks: usize, line: &str) -> Command {
    let mut command = clean(here(fabric).join("bin/mpiexec"));
    command.env("PATH", format!("{}:/usr/sbin:/usr/bin", here("").display()));
    command.env("WEFT_TRANSPORTS", fabric).env("WEFT_REPORT", "transports");
    command.args(["-n", &ranks.to_string(), "sh", "-c", line]);
    command
}

#[track_caller]
fn passes(mut job: Command) -> Ran {
    let ran = job.run_within(crate::rdma::LIMIT);
    assert!(ran.status.success(), "{ran}");
    ran
}

fn shell(script: &str) -> Ran {
    clean("bash")
        .env("PATH", format!("{}:/usr/sbin:/usr/bin", here("").display()))
        .args(["-ec", script])
        .succeeds()
}

/// Does `something` while all the ranks of a job pause.
fn paused(ranks: usize, line: &str, something: impl FnOnce()) -> Ran {
    shell("rm -f paused-* resume");
    thread::scope(|scope| {
        let running = scope.spawn(|| job(ranks, line).run());
        while !(0..ranks).all(|rank| here(&format!("paused-{rank}")).exists()) {
            if running.is_finished() {
                panic!("it never paused: {}", running.join().unwrap());
            }
            thread::sleep(Duration::from_millis(50));
        }
        let outcome = panic::catch_unwind(AssertUnwindSafe(something));
        shell("touch resume");
        outcome.unwrap_or_else(|failure| panic::resume_unwind(failure));
        running.join().unwrap()
    })
}

/// The kernel's list of the job's RDMA resources of one kind, as the values of `field`.
fn resources(kind: &str, filter: &str, field: &str) -> Vec<String> {
    let listed = shell(&format!("rdma -j resource show {kind} {filter}")).json();
    let ours = listed.as_array().unwrap().iter().filter(|resource| resource["comm"] != "ib_core");
    let values: Vec<_> = ours.map(|resource| resource[field].to_string().replace('"', "")).collect();
    assert!(values.len() >= 2, "{listed}");
    values
}

/// What one rank said of its transport.
#[derive(Debug)]
struct Report(BTreeMap<String, String>);

impl Report {
    #[track_caller]
    fn of(ran: &Ran, rank: usize) -> Report {
        let start = format!("weft: rank {rank}: transport ");
        let line = ran.stderr.lines().find_map(|line| line.strip_prefix(&start));
        let words = line.unwrap_or_else(|| panic!("no report from rank {rank}: {ran}")).split(' ');
        Report(
            words
                .filter_map(|word| word.split_once('='))
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
        )
    }

    fn of_all(ran: &Ran, ranks: usize) -> Vec<Report> {
        (0..ranks).map(|rank| Report::of(ran, rank)).collect()
    }

    fn count(&self, key: &str) -> u64 {
        self.0[key].parse().unwrap()
    }

    #[track_caller]
    fn has(&self, words: &str) {
        for (key, value) in words.split(' ').map(|word| word.split_once('=').unwrap()) {
            assert_eq!(self.0[key], value, "{key} in {self:?}");
        }
    }
}

/// Two Soft-RoCE devices, by default `end0` and `end1`, whose packets cross a virtual cable and so can be dropped.
struct Cable([u32; 2]);

impl Cable {
    fn new() -> Cable {
        Cable::between([0, 1], "203.0.113")
    }

    fn between(ends @ [one, other]: [u32; 2], network: &str) -> Cable {
        shell(&format!(
            "ip link add wire{one} type veth peer name wire{other}
             echo 1 >/proc/sys/net/ipv4/conf/all/accept_local"
        ));
        let cable = Cable(ends);
        cable.at_each_end(&format!(
            "echo 1 >/proc/sys/net/ipv4/conf/wire$n/accept_local
             ip address add {network}.1$n/24 dev wire$n
             ip link set wire$n up"
        ));
        cable.at_each_end("rdma link add end$n type rxe netdev wire$n");
        cable
    }

    fn at_each_end(&self, script: &str) {
        shell(&format!("for n in {} {}; do {script}; done", self.0[0], self.0[1]));
    }

    fn lose(&self, percent: u32) {
        self.at_each_end(&format!("tc qdisc replace dev wire$n root netem loss {percent}%"));
    }

    /// RoCE's MTU then grows from 1024 to 4096.
    fn carry_jumbo_frames(&self) {
        self.at_each_end("ip link set wire$n mtu 9000");
    }

    fn dropped(&self) -> u64 {
        shell(&format!("tc -statistics -json qdisc show dev wire{}", self.0[0])).json()[0]["drops"]
            .as_u64()
            .unwrap()
    }
}

impl Drop for Cable {
    fn drop(&mut self) {
        self.at_each_end("rdma link delete end$n");
        shell(&format!("ip link delete wire{}", self.0[0]));
    }
}
