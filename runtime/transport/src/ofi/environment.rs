//! The variables that libfabric reads as it loads. Weft sets each unless the user has.

use weft_job::{Job, Secret};
use weft_settings::{CONNECTION_LIMIT, OFI_PROVIDER, REGISTRATION_CACHE};
use weft_topology::{DeviceClass, Sysfs};

use crate::Fault;
use crate::registration::pinning_limit;

/// The most peers that a provider is told to expect, since it allocates for them at the start.
pub const EXPECTED_PEERS: u32 = 1024;
const CACHE_ENTRIES: &str = "FI_MR_CACHE_MAX_COUNT";
const SHARES_RECEIVES: &str = "FI_OFI_RXM_USE_SRX";

/// Whether providers may keep registrations in libfabric's own cache.
pub fn allows_cache() -> bool {
    std::env::var_os(CACHE_ENTRIES).is_none_or(|entries| entries != "0")
}

/// Sets the variables. Call it before the library is loaded.
pub fn prepare(job: &Job) -> Result<(), Fault> {
    // Or the PSM libraries, which libfabric may link to, take over the program's signals.
    set_default("IPATH_NO_BACKTRACE", 1);
    set_default("HFI_NO_BACKTRACE", 1);
    choose_cache(job)?;
    size_queues(job.size)?;
    set_job_key(job);
    Ok(())
}

fn set_default(name: &str, value: impl ToString) {
    if std::env::var_os(name).is_none() {
        // SAFETY: not against a thread of the program that reads the environment during `MPI_Init`, but libfabric
        // takes these in no other way.
        unsafe { std::env::set_var(name, value.to_string()) };
    }
}

/// Leaves one registration cache in charge, since a mapping can have only one watcher. Slingshot's provider maps the
/// buffer of every operation itself, and only its own cache can spare it that.
fn choose_cache(job: &Job) -> Result<(), Fault> {
    let named = OFI_PROVIDER.text()?;
    let has_slingshot = !Sysfs::here().devices(DeviceClass::Slingshot).is_empty();
    let is_on_slingshot = named == "cxi" || named.is_empty() && has_slingshot;
    if is_on_slingshot && REGISTRATION_CACHE.text()? == "on" {
        set_default("FI_MR_CACHE_MAX_SIZE", pinning_limit(job)?);
    } else {
        set_default(CACHE_ENTRIES, 0);
    }
    Ok(())
}

/// Keeps `ofi_rxm` from overrunning its completion queue, which it sizes for the universe. Each connection has 128
/// receives of its own unless all share them, so a job either fits the universe or shares.
fn size_queues(ranks: u32) -> Result<(), Fault> {
    let limit = CONNECTION_LIMIT.number()?.unwrap_or_default() as u32;
    if ranks > limit && std::env::var_os(SHARES_RECEIVES).is_none() {
        set_default(SHARES_RECEIVES, 1);
        // Its own number of shared buffers would pin 64 MiB.
        set_default("FI_OFI_RXM_MSG_RX_SIZE", 1024);
    }
    let is_refused = |value: String| ["0", "off", "no", "false"].contains(&&*value.to_lowercase());
    let most = match std::env::var(SHARES_RECEIVES).is_ok_and(is_refused) {
        true => ranks,
        false => limit.max(EXPECTED_PEERS),
    };
    // Its default is too much for some devices.
    set_default("FI_UNIVERSE_SIZE", ranks.min(most));
    Ok(())
}

/// Gives Omni-Path's providers the key that tells this job from others on the fabric. It is no secret.
fn set_job_key(job: &Job) {
    let name = job.launcher().job_name().to_owned();
    if name.is_empty() {
        return;
    }
    let digits = format!("{:032x}", u128::from_le_bytes(Secret::PUBLIC.sign(name.as_bytes())));
    let uuid = [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &digits[part]).join("-");
    set_default("FI_PSM2_UUID", &uuid);
    set_default("FI_PSM3_UUID", &uuid);
    set_default("FI_OPX_UUID", digits);
}
