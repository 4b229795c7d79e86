//! Pass-through libraries, which play a real adapter's limits, habits and faults over an emulated one.
//!
//! Each is built into a folder that goes first on `LD_LIBRARY_PATH`, and is steered by the environment. It ends a
//! process that misuses it, and at exit prints its counters after `played device: rank N:`.
//!
//! | Variable | Plays |
//! |---|---|
//! | `PLAY_PROFILE` | an adapter: `mlx5` for verbs, or those that [`fabric`] lists |
//! | `PLAY_FAIL=PLACE:N[:CODE],...` | a failure of a process's Nth pass through a place. N may be `3`, `3-5` or `3+` |
//! | `PLAY_DELAY=PLACE:MS,...` | a delay in each pass through a place |
//!
//! The places of verbs are `open_device`, `query_gid_table`, `fork_init`, `reg_mr`, `create_cq`, `create_srq`,
//! `create_ah`, `create_qp`, `create_datagram_qp`, `modify_qp` (the step that names the path), `post_send` and `poll_cq`,
//! whose code is an `errno`; `completion`, `receive` and `datagram` (its send's completion), whose code is an
//! `ibv_wc_status`; `lose_datagram`; and `event`, which is passed at each send on a connection.
//!
//! | Variable of verbs | Plays |
//! |---|---|
//! | `PLAY_MAX_QP`, `PLAY_MAX_MR` | a device's limits, which the processes with the same file as `PLAY_HOST` share |
//! | `PLAY_MAX_QP_WR`, `PLAY_MAX_CQE`, `PLAY_MAX_SRQ_WR`, `PLAY_MAX_SRQ=0` | the limits of its queues |
//! | `PLAY_PKEYS=7fff,8005` | a partition table. Queue pairs must take a full member, or else `PLAY_PKEY_INDEX` |
//! | `PLAY_PATH_MTU` | the most bytes that a connection may take as its MTU |
//! | `PLAY_EVENT` | the `ibv_event_type` that `event` raises |
//! | `PLAY_VENDOR_ERR` | the `vendor_err` of failed completions |
//! | `PLAY_FORK_DISABLED=1` | a kernel that needs `ibv_fork_init` |
//! | `PLAY_DATA_IN_ORDER=1` | an adapter that places data in order, which Soft-RoCE does not promise |

pub mod fabric;

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{Ran, Run, checkout, clean};

/// What a job needs beside `PLAY_PROFILE=mlx5`. Weft takes that device for hardware, but Soft-RoCE beneath it cannot
/// bear long reads.
pub const MLX5: &str = "PLAY_PROFILE=mlx5 WEFT_VERBS_READ_SIZE=32k";

fn system_library(name: &str) -> PathBuf {
    let found = clean("cc").arg(format!("-print-file-name={name}")).succeeds().stdout;
    fs::canonicalize(found.trim_end()).unwrap_or_else(|error| panic!("{name}: {error}"))
}

fn compile(source: &str, library: &Path, real: &Path, flags: &[String]) {
    let mut cc = clean("cc");
    cc.args(["-O1", "-g", "-Wall", "-Werror", "-shared", "-fPIC", "-pthread", "-o"]).arg(library);
    cc.arg(format!("-DREAL_LIBRARY={real:?}")).arg(checkout("tests/profiles").join(source));
    cc.args(flags).succeeds();
}

/// Overwrites the last letter of `name` in a library's table of strings.
fn rename(library: &mut [u8], name: &str) {
    let wanted = format!("\0{name}\0");
    let place = library.windows(wanted.len()).position(|found| found == wanted.as_bytes());
    library[place.unwrap_or_else(|| panic!("the library has no {name}")) + name.len()] = b'X';
}

/// Builds `libibverbs.so.1` in `folder`. It lacks the functions `missing`, which may be those that came after
/// rdma-core 32.
pub fn build_verbs(folder: &Path, missing: &[&str]) {
    fs::create_dir_all(folder).unwrap();
    // The providers ask for the library by name, so it has to be linked to a copy that has another.
    let mut copy = fs::read(system_library("libibverbs.so.1")).unwrap();
    for name in missing.iter().chain(&["libibverbs.so.1"]) {
        rename(&mut copy, name);
    }
    let real = folder.join("libibverbs.so.X");
    fs::write(&real, copy).unwrap();
    let mut flags = Vec::from_iter(missing.iter().map(|name| format!("-DWITHOUT_{name}")));
    flags.extend(["-Wl,--no-as-needed,-rpath,$ORIGIN".into(), real.display().to_string()]);
    compile("verbs.c", &folder.join("libibverbs.so.1"), &real, &flags);
}

/// Returns one of the counters that the pass-through library of `rank` printed.
#[track_caller]
pub fn played(ran: &Ran, rank: usize, counter: &str) -> u64 {
    let start = format!("played device: rank {rank}: ");
    let words = ran.stderr.lines().filter_map(|line| line.strip_prefix(&start)).flat_map(|it| it.split(' '));
    let value = words.filter_map(|word| word.strip_prefix(counter)?.strip_prefix('=')).next();
    value.unwrap_or_else(|| panic!("no {counter} from rank {rank}: {ran}")).parse().unwrap()
}
