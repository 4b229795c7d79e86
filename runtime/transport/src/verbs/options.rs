//! The settings that the transport reads, and the sizes that follow from them.

use std::time::Duration;

use weft_job::interfaces::Subnet;
use weft_settings as settings;

use super::packet::OVERHEAD;
use super::port::{Partition, Wanted};
use crate::{Fault, HEADER_ROOM};

/// The most ports that a rank uses.
pub const MOST_PORTS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Choice {
    Auto,
    On,
    Off,
}

pub struct Options {
    pub wanted: Wanted,
    pub most_ports: usize,
    pub stripe_from: usize,
    /// The largest MTU, as a code of verbs.
    pub mtu: u32,
    pub relaxes_ordering: bool,
    pub is_provider_unlocked: bool,
    pub rdma_cm: Choice,
    pub ring: Choice,
    pub shared_receive_queue: bool,
    pub receive_buffers: u32,
    /// The length of a buffer, and so of the longest packet.
    pub packet: usize,
    /// The credits with which each side of a connection starts.
    pub first_window: u8,
    pub read_size: Option<usize>,
    pub write_size: Option<usize>,
    pub service_level: u8,
    pub traffic_class: u8,
    pub ack_timeout: u8,
    pub timeout: Duration,
}

/// Returns the length of a buffer for messages of up to `eager_limit` bytes.
pub fn packet_len(eager_limit: usize) -> usize {
    eager_limit.next_multiple_of(8) + HEADER_ROOM + OVERHEAD
}

pub fn first_window(ranks: u32) -> u8 {
    if ranks <= 64 { 8 } else { 4 }
}

/// Whether the processor is AMD's, whose PCIe bridges reach their full rate only with relaxed ordering.
fn gains_by_relaxed_ordering() -> bool {
    #[cfg(target_arch = "x86_64")]
    {
        #[allow(unused_unsafe)]
        // SAFETY: every x86-64 processor has this leaf.
        let vendor = unsafe { std::arch::x86_64::__cpuid(0) };
        vendor.ebx.to_le_bytes() == *b"Auth"
    }
    #[cfg(not(target_arch = "x86_64"))]
    false
}

fn read_wanted() -> Result<Wanted, Fault> {
    let subnet = |text: &String| {
        let wrong =
            || format!("WEFT_VERBS_SUBNETS has {text:?}; give subnets such as 10.1.0.0/16 or fe80::/64");
        Subnet::parse(text).ok_or_else(|| Fault::new(wrong()))
    };
    let partition = |text: String| {
        let wrong = || format!("WEFT_VERBS_PARTITION is {text:?}; give a key in hexadecimal, such as 0x8005");
        let key = u16::from_str_radix(text.trim_start_matches("0x"), 16);
        key.map(|key| key & !Partition::FULL_MEMBER).map_err(|_| Fault::new(wrong()))
    };
    Ok(Wanted {
        devices: settings::VERBS_DEVICE.list()?,
        subnets: settings::VERBS_SUBNETS.list()?.iter().map(subnet).collect::<Result<_, _>>()?,
        gid_index: settings::VERBS_GID_INDEX.number()?,
        partition: Some(settings::VERBS_PARTITION.text()?)
            .filter(|it| !it.is_empty())
            .map(partition)
            .transpose()?,
    })
}

impl Options {
    pub fn read(ranks: u32) -> Result<Options, Fault> {
        let number = |setting: &'static settings::Setting| setting.number().map(Option::unwrap_or_default);
        let choice = |setting: &'static settings::Setting| {
            setting.text().map(|text| match &*text {
                "on" => Choice::On,
                "off" => Choice::Off,
                _ => Choice::Auto,
            })
        };
        Ok(Options {
            wanted: read_wanted()?,
            most_ports: number(&settings::VERBS_PORTS)?.min(MOST_PORTS),
            stripe_from: number(&settings::VERBS_STRIPE_FROM)?,
            mtu: settings::VERBS_MTU.text()?.parse::<u32>().map_or(u32::MAX, |bytes| (bytes / 128).ilog2()),
            relaxes_ordering: match choice(&settings::VERBS_RELAXED_ORDERING)? {
                Choice::Auto => gains_by_relaxed_ordering(),
                choice => choice == Choice::On,
            },
            is_provider_unlocked: std::env::var_os("MLX5_SINGLE_THREADED").is_some_and(|value| value == "1"),
            rdma_cm: choice(&settings::VERBS_RDMA_CM)?,
            ring: choice(&settings::VERBS_RING)?,
            shared_receive_queue: choice(&settings::VERBS_SRQ)? != Choice::Off,
            receive_buffers: number(&settings::VERBS_RECEIVE_BUFFERS)? as u32,
            packet: packet_len(number(&settings::VERBS_EAGER_LIMIT)?),
            first_window: first_window(ranks),
            read_size: settings::VERBS_READ_SIZE.number()?,
            write_size: settings::VERBS_WRITE_SIZE.number()?,
            service_level: number(&settings::VERBS_SERVICE_LEVEL)? as u8,
            traffic_class: number(&settings::VERBS_TRAFFIC_CLASS)? as u8,
            ack_timeout: number(&settings::VERBS_ACK_TIMEOUT)? as u8,
            timeout: Duration::from_secs(number(&settings::NETWORK_TIMEOUT)? as u64),
        })
    }
}
