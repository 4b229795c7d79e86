//! Data in a GPU's memory. `make test-gpu` runs these on a real one.

use super::{Job, counter, is_on_gpu};
use crate::support::Ran;

/// Empty, eager, in one pinned chunk and in three.
pub const SIZES: &str = "0 1 4001 70000 1100000";
pub const LONG_SIZES: &str = "8 512 32768 524288 524289 8388608 67108864";

/// The settings under which even short collectives go over the hosts in several lanes and rounds.
const IN_LANES_AND_ROUNDS: &str = "WEFT_NETWORK_STEP_BYTES=64 WEFT_ALGORITHMS=bcast_hosts,reduce_hosts,\
    allreduce_hosts,scan_hosts,allgather_hosts,alltoall_hosts,reduce_scatter_hosts";

#[test]
fn every_pairing_passes_on_shared_memory_and_tcp() {
    for transport in ["shm", "tcp"] {
        let ran =
            Job::new(2, &format!("pairs {SIZES}")).with(&format!("WEFT_TRANSPORTS={transport}")).passes();
        assert_eq!(counter(&ran, 1, "ipc_copies") > 0, transport == "shm", "{ran}");
        assert!(counter(&ran, 0, "packing_kernels") > 0, "{ran}");
    }
}

#[test]
#[ignore = "make test-cuda"]
fn every_pairing_passes_up_to_64_mib() {
    for transport in ["shm", "tcp"] {
        for size in LONG_SIZES.split(' ') {
            Job::new(2, &format!("pairs {size}")).with(&format!("WEFT_TRANSPORTS={transport}")).passes();
        }
    }
}

#[test]
fn every_call_gives_the_result_that_it_gives_on_the_host() {
    let ran = Job::new(3, "calls").passes();
    assert!(counter(&ran, 0, "reducing_kernels") > 400, "{ran}");
}

#[test]
#[ignore = "make test-cuda"]
fn every_call_does_so_across_hosts_and_with_no_room_on_the_gpu() {
    Job::under("gcc-cuda13-tcp", "-launcher fork -hosts a:2,b:2", "calls").passes();
    Job::under("gcc-cuda13-tcp", "-launcher fork -hosts a:2,b:2", "calls").with(IN_LANES_AND_ROUNDS).passes();
    Job::new(3, "calls").with("WEFT_CUDA_SCRATCH_LIMIT=0").passes();
}

#[test]
fn a_buffer_is_mapped_once_and_never_passes_through_the_host() {
    let counters = |job: Job| {
        let ran = job.passes();
        ["ipc_opens", "ipc_copies", "staged_bytes"].map(|name| counter(&ran, 0, name))
    };
    let job = || Job::new(2, "corners repeat").with("WEFT_CUDA_CACHE_SECONDS=3600");
    assert_eq!(counters(job()), [1, 10, 0]);
    assert_eq!(counters(job().with("WEFT_CUDA_IPC_CACHE=0 STAND_IN_NO_FREE_WHILE_MAPPED=1")), [10, 10, 0]);
    assert_eq!(counters(job().with("WEFT_CUDA_IPC=off")), [0, 0, 12_000_000]);
    if !is_on_gpu() {
        assert_eq!(counters(job().with("STAND_IN_NO_PEER_ACCESS=1")), [0, 0, 12_000_000]);
    }
}

#[test]
fn threads_many_messages_second_gpus_and_resets_are_served() {
    for case in ["threads", "many_messages", "two_gpus", "reset"] {
        for transport in ["shm", "tcp"] {
            Job::new(2, &format!("corners {case}")).with(&format!("WEFT_TRANSPORTS={transport}")).passes();
        }
    }
}

#[test]
fn a_window_on_a_gpu_is_served_while_its_rank_computes() {
    let mapped = Job::new(2, "corners window").with("STAND_IN_NO_FREE_WHILE_MAPPED=1").passes();
    assert_eq!(["ipc_opens", "reducing_kernels"].map(|name| counter(&mapped, 1, name)), [1, 201]);
    for setting in ["STAND_IN_NO_PEER_ACCESS=1", "WEFT_TRANSPORTS=tcp"] {
        Job::new(2, "corners window").with(setting).passes();
    }
    Job::new(2, "corners dynamic_window").passes();
}

/// It also shows that the stand-in's copies complete late.
#[test]
fn a_pending_copy_on_the_default_stream_is_awaited_unless_that_is_ignored() {
    for line in ["lifetimes pending 8", "lifetimes pending 1000000"] {
        Job::new(2, line).passes();
        if !is_on_gpu() {
            Job::new(2, line).with("WEFT_CUDA_DEFAULT_STREAM=ignore").fails().says("not the right data");
        }
    }
}

#[test]
fn a_finished_copy_on_any_threads_default_stream_is_what_is_sent() {
    for setting in [
        "WEFT_TRANSPORTS=shm",
        "WEFT_TRANSPORTS=tcp",
        "WEFT_CUDA_DEFAULT_STREAM=ignore",
        "STAND_IN_NO_POINTER_SYNC=1",
    ] {
        Job::new(2, "lifetimes copied").with(setting).passes();
    }
}

/// The figure that `lifetimes` printed.
fn mebibytes(ran: &Ran, name: &str) -> u32 {
    let figure = ran.stdout.lines().find_map(|line| line.strip_prefix(name)?.strip_suffix(" MiB"));
    figure.unwrap_or_else(|| panic!("{ran}")).parse().unwrap()
}

/// The stand-in aborts if it is freed.
#[test]
fn scratch_memory_that_a_peer_has_mapped_stays_and_counts_towards_the_limit() {
    let ample = Job::new(2, "lifetimes growing").passes();
    assert_eq!(counter(&ample, 1, "ipc_copies"), 12, "{ample}");
    let tight = Job::new(2, "lifetimes growing").with("WEFT_CUDA_SCRATCH_LIMIT=16m").passes();
    if !is_on_gpu() {
        assert_eq!([&ample, &tight].map(|ran| mebibytes(ran, "scratch: ")), [2 + 4 + 8 + 16, 2 + 4 + 8]);
    }
}

/// A real GPU's count of free memory moves with its other users.
#[test]
fn a_peer_holds_little_freed_memory_and_lets_go_of_it_while_it_computes() {
    if !is_on_gpu() {
        let freed = |mib| {
            Job::new(2, &format!("lifetimes freed {mib}")).with("WEFT_CUDA_IPC_CACHE_BYTES=40m").passes()
        };
        assert!(mebibytes(&freed(16), "held: ") <= 32);
        // Allocations that would not be kept are never mapped.
        assert_eq!(mebibytes(&freed(64), "held: "), 2);
    }
}

#[test]
fn a_count_past_the_end_of_a_gpu_buffer_is_an_error() {
    Job::new(2, "corners overrun").passes();
}

#[test]
fn cuda_is_not_started_for_a_program_that_does_not_use_it() {
    Job::new(2, "corners host_only").passes();
}

#[test]
fn a_plain_variant_names_the_modules_that_a_gpu_buffer_needs() {
    let version = super::VERSION;
    for call in ["send 8", "send 8000000", "allreduce 8", "allreduce 8000000"] {
        Job::under("gcc-nocuda-tcp", "-n 2", &format!("corners {call}"))
            .fails()
            .says(&format!("weft-{version}-gcc-nocuda-tcp has no CUDA support"))
            .says(&format!("load the modules cuda13 and weft/{version}-tcp"));
    }
}

/// Without this, no other test would show that the runtime keeps its hands off.
#[test]
fn the_processor_cannot_touch_a_gpu_buffer() {
    Job::new(2, "corners touch").fails().says("Segmentation fault");
}

#[test]
#[ignore = "make test-gpu"]
fn speed() {
    // The stand-in's figures mean nothing, so it only shows that the benchmark runs.
    println!("{}", Job::new(2, if is_on_gpu() { "speed" } else { "speed 512" }).passes().stdout);
}
