//! Hands out a host's GPUs to its ranks.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::path::Path;

use crate::Result;

pub const VISIBLE: &str = "CUDA_VISIBLE_DEVICES";

/// Lists the GPUs that this host's ranks may use, as CUDA names them.
pub fn usable(visible: Option<&OsStr>) -> Vec<String> {
    visible.map_or_else(|| present("/dev".as_ref()), |list| listed(&list.to_string_lossy()))
}

/// Reads a list as CUDA does, up to the first entry that is neither an index nor a UUID.
fn listed(list: &str) -> Vec<String> {
    let is_gpu =
        |name: &&str| name.parse::<u32>().is_ok() || name.starts_with("GPU-") || name.starts_with("MIG-");
    list.split(',').map(str::trim).take_while(is_gpu).map(Into::into).collect()
}

/// Numbers from 0 the devices that can be opened, as CUDA does. A control group may deny some.
fn present(devices: &Path) -> Vec<String> {
    let is_gpu = |name: OsString| name.to_str()?.strip_prefix("nvidia")?.parse::<u32>().ok();
    let entries = fs::read_dir(devices).into_iter().flatten().flatten();
    let open =
        entries.filter(|entry| is_gpu(entry.file_name()).is_some() && File::open(entry.path()).is_ok());
    (0..open.count()).map(|index| index.to_string()).collect()
}

/// Returns the value of [`VISIBLE`] for each rank, and a notice if some have to share.
pub fn hand_out(gpus: &[String], ranks: usize, each: usize) -> Result<(Vec<String>, Option<String>)> {
    if gpus.len() < each {
        return Err(format!(
            "--gpus-per-rank asks for {each}, and the job may use {} GPUs; ask the scheduler for more, or check {VISIBLE}",
            gpus.len()
        ));
    }
    let of_rank = |rank: usize| {
        Vec::from_iter((rank * each..(rank + 1) * each).map(|at| &*gpus[at % gpus.len()])).join(",")
    };
    let notice = (ranks * each > gpus.len()).then(|| {
        format!(
            "ranks share GPUs, since {} are too few to give each rank {each}; start fewer on a host",
            gpus.len()
        )
    });
    Ok(((0..ranks).map(of_rank).collect(), notice))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn devices_are_counted_from_zero_and_a_list_ends_where_cuda_ends_it() {
        let devices = tempfile::tempdir().unwrap();
        for name in ["nvidia2", "nvidia5", "nvidiactl", "nvidia-uvm"] {
            fs::write(devices.path().join(name), "").unwrap();
        }
        assert_eq!(present(devices.path()), ["0", "1"]);
        assert_eq!(listed("3, GPU-ab,-1,2"), ["3", "GPU-ab"]);
        assert!(listed("NoDevFiles").is_empty() && listed("").is_empty());
    }
}
