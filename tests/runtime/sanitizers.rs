//! Programs under valgrind and AddressSanitizer. The script also runs by hand, on any variant's prefix.

use std::time::Duration;

use super::source;
use crate::support::{Run, install, scratch};

#[test]
#[ignore = "make test-sanitizers"]
fn memory_checkers_report_the_programs_faults_and_nothing_else() {
    let scratch = scratch();
    let ran =
        scratch.command(source("sanitize")).arg(&install().prefix).run_within(Duration::from_secs(1800));
    assert!(ran.status.success(), "{ran}");
    println!("{}", ran.says("ok: valgrind").says("ok: asan").stdout);
}
