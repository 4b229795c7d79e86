//! What `mpiexec` says when the system's limits stop it.

use crate::support::*;

/// Runs `mpiexec OPTIONS` in a scratch folder, after a shell has run `setup`.
fn limited(setup: &str, options: &str) -> Ran {
    let scratch = tempfile::tempdir().unwrap();
    let script = format!("{setup}; exec \"$0\" {options}");
    run(clean("bash").args(["-c", &script, MPIEXEC]).current_dir(&scratch))
}

#[test]
fn the_limit_on_file_size_is_named_and_ranks_keep_their_signal() {
    limited("ulimit -f 1", "seq 10000 >out").fails(1, "(ulimit -f) is 1 KiB");
    limited("ulimit -f 1 -c 0", "sh -c 'exec seq 10000 >out'").fails(153, "File size limit exceeded");
}

#[test]
fn the_limit_on_descriptors_is_named() {
    limited("ulimit -n 40", "-launcher fork -hosts 'h[1-50]' true").fails(1, "(ulimit -n) is 40");
    limited("ulimit -n 40", "-launcher-exec true -hosts 'h[1-30]' true").fails(1, "(ulimit -n) is 40");
    limited("ulimit -n 40", "-n 50 true").fails(1, "ulimit -Hn, now 40");
}

#[test]
fn the_limit_on_processes_is_named() {
    // The limit does not bind root. The program is run through a descriptor, since others may not reach its folder.
    let other = if rustix::process::geteuid().is_root() { "setpriv --reuid 65534" } else { "" };
    let script = format!("exec {other} prlimit --nproc=1 /proc/self/fd/3 true 3<\"$0\"");
    run(clean("bash").args(["-c", &script, MPIEXEC]).current_dir("/")).fails(1, "ulimit -u, now 1,");
}
