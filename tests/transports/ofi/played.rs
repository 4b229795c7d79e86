//! Slingshot's, EFA's and psm3's providers and their faults, as a pass-through library plays them over tcp.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;

use super::{AS_A_RANK, Program, SHORT, number, program, report};
use crate::profiles::{fabric, played};
use crate::support::{Ran, Run, scratch};

const EFA: &str = "efa-direct,efa";
const PROFILES: [&str; 4] = ["cxi", EFA, "efa-direct", "psm3"];

/// `settings` is a profile, and then words of the form `NAME=VALUE`. With `cxi` the host shows a Slingshot adapter.
fn play(settings: &str, program: &Program, ranks: u32) -> Command {
    let mut words = settings.split(' ');
    let profile = words.next().unwrap();
    let mut command = program.isolated();
    if profile == "cxi" {
        let show = r#"mount -t tmpfs played /sys/class && mkdir -p /sys/class/cxi/cxi0 && exec "$@""#;
        command.args(["unshare", "--mount", "sh", "-c", show, "sh"]);
    }
    command
        .env("LD_LIBRARY_PATH", fabric::folder())
        .env("PLAY_PROFILE", profile)
        .env("WEFT_TRANSPORTS", "ofi");
    command.envs(words.map(|word| word.split_once('=').unwrap()));
    command.arg(&program.mpiexec).args(["-n", &ranks.to_string()]).arg(&program.path);
    command
}

/// Runs a mode of habits.c, which must succeed.
fn provoke(settings: &str, mode: &str) -> Ran {
    play(settings, &program("habits"), 2).arg(mode).succeeds()
}

/// Runs a job that must end with a fault, and not hang.
fn failing(settings: &str, mode: &str) -> Ran {
    let habits = program("habits");
    let mut command = play(settings, &habits, 2);
    let ran = command.arg(mode).env("WEFT_NETWORK_TIMEOUT", "3").run_within(Duration::from_secs(60));
    assert_eq!(ran.status.code(), Some(1), "{ran}");
    ran
}

/// Counts the ranks on each device.
fn loads(ran: &Ran, ranks: u32) -> BTreeMap<&str, u32> {
    let mut loads = BTreeMap::new();
    for rank in 0..ranks {
        let device = report(ran, rank, "ofi").split(' ').find_map(|word| word.strip_prefix("device="));
        *loads.entry(device.unwrap()).or_default() += 1;
    }
    loads
}

fn passes_the_suite(ranks: u32, options: &[&str]) {
    let suite = program("suite");
    for profile in PROFILES {
        let ran = play(&format!("{profile} PLAY_FAIL=busy:20-40"), &suite, ranks).args(options).succeeds();
        let provider = profile.split(['-', ',']).next().unwrap();
        ran.says("passed: ").says(&format!("provider={provider} "));
        assert!(number(report(&ran, 0, "ofi"), "reads") > 0, "{ran}");
    }
}

#[test]
fn each_profile_passes_the_suite() {
    passes_the_suite(2, &SHORT);
}

#[test]
#[ignore = "make test-libfabric"]
fn each_profile_passes_the_whole_suite_on_three_ranks() {
    passes_the_suite(3, &[]);
}

#[test]
fn each_profile_writes_reads_and_has_atomics() {
    let rank = Program { path: std::env::current_exe().unwrap(), ..program("ring") };
    for profile in ["cxi", EFA, "psm3"] {
        play(profile, &rank, 2).args(AS_A_RANK).succeeds().says("accessed with atomics");
    }
}

#[test]
fn slingshot_keeps_its_own_cache_unless_the_user_turns_it_off() {
    let cached = provoke("cxi", "repeat");
    assert_eq!([0, 1].map(|rank| played(&cached, rank, "mappings")), [0, 0], "{cached}");
    assert!(!cached.stderr.contains("cache=on"), "{cached}");

    let uncached = provoke("cxi FI_MR_CACHE_MAX_COUNT=0", "repeat");
    assert!(played(&uncached, 1, "mappings") > number(&uncached.stdout, "rounds"), "{uncached}");
    assert_eq!(number(report(&uncached, 0, "ofi"), "registrations"), 1);

    let refused = provoke("cxi WEFT_REGISTRATION_CACHE=off", "repeat");
    assert!(played(&refused, 1, "mappings") > 0, "{refused}");
}

#[test]
fn a_windows_memory_is_unmapped_where_libfabrics_cache_can_see_it() {
    provoke("cxi", "unmap").says("unmappings=1");
}

#[test]
fn a_rank_never_sleeps_on_psm3s_descriptor() {
    let ran = provoke("psm3", "pause");
    assert_eq!([0, 1].map(|rank| played(&ran, rank, "vain_waits")), [0, 0], "{ran}");
}

#[test]
fn without_a_descriptor_an_absent_target_is_served_more_often_than_it_naps() {
    let ran = provoke("efa", "atomics");
    assert!(played(&ran, 1, "thread_polls") > number(&ran.stdout, "naps"), "{ran}");
}

#[test]
fn efas_full_fabric_is_preferred_and_the_direct_one_gets_short_messages() {
    provoke(EFA, "last").says("fabric=efa ");
    let copied = "efa-direct WEFT_ZERO_COPY_FROM=2m";
    provoke(copied, "repeat").says("fabric=efa-direct ");
}

#[test]
fn ranks_spread_evenly_over_the_domains_unless_one_is_named() {
    let ring = program("ring");
    let spread = play("cxi", &ring, 8).succeeds();
    assert_eq!(loads(&spread, 8), ["cxi0", "cxi1", "cxi2", "cxi3"].map(|name| (name, 2)).into());
    let named = play("cxi WEFT_OFI_DEVICE=cxi2", &ring, 3).succeeds();
    assert_eq!(loads(&named, 3), [("cxi2", 3)].into());
}

#[test]
fn an_offer_that_does_not_start_gives_way_aloud_but_only_to_one_like_it() {
    let ring = program("ring");
    let ran = play("efa PLAY_BROKEN=efa_0-rdm", &ring, 4).succeeds();
    assert_eq!(loads(&ran, 4), [("efa_1-rdm", 4)].into());
    assert_eq!(ran.stderr.matches("cannot open a domain on efa_0-rdm: No such device").count(), 1, "{ran}");

    let broken = "PLAY_BROKEN=efa_0-rdm,efa_1-rdm";
    for place in ["endpoint", "mr_reg"] {
        play(&format!("efa PLAY_FAIL={place}:1"), &ring, 2).succeeds().says("ring of 2").says(" instead");
    }
    play(&format!("efa,psm3 {broken}"), &ring, 2).exits(1).says("the ofi transport cannot start");
}

#[test]
fn a_failure_comes_with_the_providers_own_account() {
    let account = "Input/output error (the provider's error 77: the played adapter's syndrome)";
    failing("cxi PLAY_FAIL=completion:1", "repeat").says(account).says("lost rank ");
    failing("cxi PLAY_FAIL=cq_read:5+", "repeat").says("has failed: Queue has been overrun");
}

#[test]
fn a_lost_message_ends_the_job_even_if_none_follows_it() {
    // A rank's first receive is of a greeting.
    std::thread::scope(|scope| {
        for (fault, told) in [
            ("receive:2", "and a receive failed here: Input/output error (the provider's error 77"),
            ("garble:1", "its message 0 has not come"),
            ("receive:1+", "its last receives have all failed"),
        ] {
            scope.spawn(move || failing(&format!("cxi PLAY_FAIL={fault}"), "last").says(told).status);
        }
    });
}

#[test]
fn queues_suit_the_job_and_each_job_has_a_key_of_its_own() {
    let ring = program("ring");
    let runs = ["psm3", "psm3 WEFT_CONNECTION_LIMIT=2"].map(|settings| play(settings, &ring, 3).succeeds());
    runs[0].says("queue_size=0 expected_peers=3 universe=3 shared_receives= ");
    runs[1].says("shared_receives=1 ");
    let keys = runs.each_ref().map(|ran| {
        let mut keys =
            Vec::from_iter(ran.stderr.split_whitespace().filter_map(|it| it.strip_prefix("job_key=")));
        keys.dedup();
        assert_eq!(Vec::from_iter(keys.iter().map(|key| key.len())), [36], "{ran}");
        keys[0]
    });
    assert_ne!(keys[0], keys[1]);
    play("psm3 FI_PSM3_UUID=mine", &ring, 2).succeeds().says("job_key=mine");
}

#[test]
fn a_fork_beside_a_window_is_warned_of_only_on_an_old_kernel() {
    let habits = program("habits");
    let through_setarch =
        Program { path: "setarch".into(), scratch: scratch(), mpiexec: habits.mpiexec.clone() };
    let warnings = |options: &[&str]| {
        let ran = play("efa", &through_setarch, 2).args(options).arg(&habits.path).arg("fork").succeeds();
        ran.stderr.matches("the program forked while a window or a message was registered").count()
    };
    assert_eq!(warnings(&[std::env::consts::ARCH, "--uname-2.6"]), 1);
    assert_eq!(warnings(&[std::env::consts::ARCH]), 0);
}

#[test]
fn a_connecting_provider_that_runs_out_of_descriptors_ends_the_job_with_the_limit() {
    failing("", "starve").says("can accept no more peers").says("the limit on open files (ulimit -n) is 8,");
}
