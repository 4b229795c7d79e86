//! Reads what a flow left behind: transports and measurements from its output, libraries from the loader's log.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use super::results::{Carrier, Measurement};
use crate::probe::mpi::is_mpi_library;
use crate::shell::Shell;
use crate::text::printable;

/// The start of the names of the loader's logs, in a step's folder.
pub const LOADER_LOG: &str = ".loader/log";

fn fields(words: &str) -> BTreeMap<&str, &str> {
    words.split_whitespace().filter_map(|word| word.split_once('=')).collect()
}

/// Sums the lines of `WEFT_REPORT=transports` by transport and device. The fabric probe prints its count in the same
/// form, and so does the ping-pong program the kernel's. `source` says whose lines to read beside the probe's.
pub fn carriers(output: &str, source: &str) -> Vec<Carrier> {
    let openings = [source, "probe"].map(|source| format!("{source}: rank "));
    let parse = |line: &str| {
        let (_, report) = openings.iter().find_map(|opening| line.split_once(opening))?;
        let (transport, words) = report.split_once(": transport ")?.1.split_once(':')?;
        let fields = fields(words);
        Some(Carrier {
            transport: transport.into(),
            device: fields.get("device").map(|device| device.to_string()),
            emulated: fields.get("emulated") == Some(&"yes"),
            bytes: fields.get("bytes").and_then(|bytes| bytes.parse().ok()).unwrap_or(0),
        })
    };
    summed(output.lines().filter_map(parse))
}

pub fn summed(carriers: impl Iterator<Item = Carrier>) -> Vec<Carrier> {
    let mut totals: BTreeMap<_, u64> = BTreeMap::new();
    for Carrier { transport, device, emulated, bytes } in carriers {
        let total = totals.entry((transport, device, emulated)).or_default();
        *total = total.saturating_add(bytes);
    }
    let carrier = |((transport, device, emulated), bytes)| Carrier { transport, device, emulated, bytes };
    totals.into_iter().map(carrier).collect()
}

/// Returns why a host cannot run the flow, if one says so.
pub fn unsupported(output: &str) -> Option<String> {
    output.lines().find_map(|line| line.strip_prefix("unsupported: ")).map(printable)
}

/// Reads the `measured:` lines of a flow's output.
pub fn measurements(output: &str) -> Vec<Measurement> {
    let parse = |line: &str| {
        let fields = fields(line.split_once("measured: ")?.1);
        let number =
            |key| fields.get(key)?.parse().ok().filter(|value: &f64| value.is_normal() && *value > 0.0);
        Some(Measurement {
            bytes: fields.get("bytes")?.parse().ok().filter(|&bytes| bytes > 0)?,
            latency_us: number("latency_us")?,
            bandwidth_mb_s: number("bandwidth_mb_s")?,
            disturbed: fields.get("disturbed") == Some(&"yes"),
        })
    };
    output.lines().filter_map(parse).collect()
}

/// Has the loader log, in `folder`, what the shell's processes load.
pub fn log_libraries(shell: &mut Shell, folder: &Path) {
    shell.set("LD_DEBUG", "libs");
    shell.set("LD_DEBUG_OUTPUT", folder.join(LOADER_LOG));
}

/// Returns the MPI libraries that any process loaded, from the logs in `folder`.
pub fn loaded_libraries(folder: &Path) -> BTreeSet<PathBuf> {
    let mut libraries = BTreeSet::new();
    for entry in fs::read_dir(folder.join(LOADER_LOG).with_file_name("")).into_iter().flatten().flatten() {
        let log = fs::read(entry.path()).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let loaded = log.lines().filter_map(|line| Some(Path::new(line.split_once("calling init: ")?.1)));
        libraries.extend(loaded.filter(|path| is_mpi_library(path)).map(Path::to_owned));
    }
    libraries
}

/// Whether `library` is in `prefix`, or is the file that a link of its name there leads to.
pub fn belongs_to(library: &Path, prefix: &Path) -> bool {
    let (Ok(real), Ok(prefix), Some(name)) =
        (library.canonicalize(), prefix.canonicalize(), library.file_name())
    else {
        return false;
    };
    let linked = |folder| prefix.join(folder).join(name).canonicalize().is_ok_and(|target| target == real);
    real.starts_with(&prefix) || linked("lib") || linked("lib64")
}

/// Whether `output` holds `text`, with any run of white space counting as one space.
pub fn mentions(output: &str, text: &str) -> bool {
    let squeeze = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    squeeze(output).contains(&squeeze(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reports_are_summed_by_transport_and_device() {
        let output = "weft: rank 0: transport verbs: peers=1 bytes=10 device=rxe0 emulated=yes\n\
                      1: weft: rank 1: transport verbs: peers=1 bytes=5 device=rxe0 emulated=yes\n\
                      weft: rank 1: transport shm: peers=1 messages=1 bytes=7\n\
                      kernel: rank 1: transport tcp: bytes=9\n";
        let found: Vec<_> = carriers(output, "weft").iter().map(|it| (it.to_string(), it.bytes)).collect();
        assert_eq!(found, [("shm".into(), 7), ("verbs on rxe0 (emulated)".into(), 15)]);
    }

    #[test]
    fn measurements_that_cannot_be_plotted_are_dropped() {
        let output = "measured: bytes=8 latency_us=0.5 bandwidth_mb_s=40\n\
                      measured: bytes=8 latency_us=nan bandwidth_mb_s=40\n\
                      measured: bytes=0 latency_us=1 bandwidth_mb_s=1\n\
                      measured: bytes=8 latency_us=1 bandwidth_mb_s=-1\n";
        assert_eq!(
            measurements(output),
            [Measurement { bytes: 8, latency_us: 0.5, bandwidth_mb_s: 40.0, disturbed: false }]
        );
    }
}
