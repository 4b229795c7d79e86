//! The settings that the transport reads, and the sizes that follow from them.

use std::time::Duration;

use weft_settings as settings;

use super::packet::OVERHEAD;
use crate::Fault;
use crate::HEADER_ROOM;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Choice {
    Auto,
    On,
    Off,
}

pub struct Options {
    /// The device that the user has named: nothing, `name` or `name:port`.
    pub device: String,
    pub gid_index: Option<usize>,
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
            device: settings::VERBS_DEVICE.text()?,
            gid_index: settings::VERBS_GID_INDEX.number()?,
            rdma_cm: choice(&settings::VERBS_RDMA_CM)?,
            ring: choice(&settings::VERBS_RING)?,
            shared_receive_queue: choice(&settings::VERBS_SRQ)? != Choice::Off,
            receive_buffers: number(&settings::VERBS_RECEIVE_BUFFERS)? as u32,
            packet: number(&settings::VERBS_EAGER_LIMIT)?.next_multiple_of(8) + HEADER_ROOM + OVERHEAD,
            first_window: if ranks <= 256 { 8 } else { 4 },
            read_size: settings::VERBS_READ_SIZE.number()?,
            write_size: settings::VERBS_WRITE_SIZE.number()?,
            service_level: number(&settings::VERBS_SERVICE_LEVEL)? as u8,
            traffic_class: number(&settings::VERBS_TRAFFIC_CLASS)? as u8,
            ack_timeout: number(&settings::VERBS_ACK_TIMEOUT)? as u8,
            timeout: Duration::from_secs(number(&settings::NETWORK_TIMEOUT)? as u64),
        })
    }
}
