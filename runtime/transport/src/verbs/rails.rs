//! The ports that a rank has opened, and all about them that does not change.

use std::sync::Arc;

use weft_job::Job;
use weft_topology::{DeviceClass, Sysfs};

use super::buffer::Buffer;
use super::credits::WIDEST;
use super::device::DeviceList;
use super::keep_alive::KeepAliveTarget;
use super::keys::MOST_STRIPES;
use super::memory::{Devices, Memory};
use super::options::Options;
use super::port::{self, Link, Port};
use super::queues::Queues;
use crate::{Atomics, Fault, Peer, adapters};

/// The most requests under way on one connection, and then on all together.
pub const DEPTH: u32 = 64;
pub const MOST_REQUESTS: u32 = 2048;
/// The most receive buffers that busy peers get on top of their first credits, on all rails together.
pub const MOST_LENT: u32 = 640;

/// Chooses this rank's ports, its own first. Also returns over how many of the first it stripes long messages.
pub fn choose(job: &Job, list: &DeviceList, options: &Options) -> Result<(Vec<Port>, usize), Fault> {
    let (found, refusal) = list.survey();
    let best = port::choose(&found, &options.wanted).map_err(|fault| match refusal {
        Some(refusal) if found.is_empty() => refusal,
        Some(refusal) => Fault::new(format!("{fault} ({refusal})")),
        None => fault,
    })?;
    let sysfs = Sysfs::here();
    let devices = Vec::from_iter(best.iter().map(|port| sysfs.device(DeviceClass::Rdma, &port.device)));
    let mut order = adapters::order(job, &devices);
    // On iWARP a send completes before it has arrived, so nobody would know what to repeat on another port.
    order.truncate(if best[0].link == Link::Iwarp { 1 } else { options.most_ports });
    // A distant adapter is worth its cost only if no rank beside it fills it.
    let has_idle_ports = job.launcher().ranks_on_this_host().len() < best.len();
    let stripes = order.iter().filter(|adapter| adapter.is_nearest || has_idle_ports).count();
    Ok((order.iter().map(|adapter| best[adapter.index].clone()).collect(), stripes.min(MOST_STRIPES)))
}

pub struct Rails {
    pub rank: Peer,
    pub size: u32,
    pub queues: Vec<Arc<Queues>>,
    pub keep_alive: KeepAliveTarget,
    pub devices: Devices,
    pub options: Arc<Options>,
    pub link: Link,
    /// Over how many of the first rails a long message is striped.
    pub stripes: usize,
    pub depth: u32,
    pub most_requests: u32,
    /// The receive buffers that a rail's queues have room for.
    capacity: u32,
}

impl Rails {
    pub fn new(job: &Job, devices: Devices, stripes: usize) -> Result<Rails, Fault> {
        let options = devices[0].options.clone();
        let limits = || devices.iter().map(|device| &device.port.limits);
        let shares = options.shared_receive_queue && limits().all(|it| it.max_srq > 0);
        let room = limits().map(|it| if shares { it.max_cqe.min(it.max_srq_wr) } else { it.max_cqe });
        let capacity = room.fold(options.receive_buffers, u32::min);
        // The other half is for what connections leave behind when they fail.
        let most_requests = limits().map(|it| it.max_cqe / 2).fold(MOST_REQUESTS, u32::min);
        let create = |device| {
            Queues::new(device, 2 * most_requests, capacity, shares).map_err(device.cannot("create queues"))
        };
        Ok(Rails {
            rank: job.rank,
            size: job.size,
            queues: devices.iter().map(create).collect::<Result<_, _>>()?,
            keep_alive: KeepAliveTarget::new(&devices, job.size)
                .map_err(devices[0].cannot("register memory"))?,
            link: devices[0].port.link,
            stripes,
            depth: limits().map(|it| it.max_qp_wr).fold(DEPTH, u32::min),
            most_requests,
            capacity,
            options,
            devices,
        })
    }

    pub fn len(&self) -> usize {
        self.devices.len()
    }

    /// Returns the depths of a connection's send queue and, where none is shared, of its receive queue.
    pub fn depths(&self) -> (u32, u32) {
        (self.depth, u32::from(WIDEST) + 1)
    }

    /// Returns how many receive buffers busy peers may have on one rail, on top of their first credits.
    pub fn lendable(&self) -> u32 {
        (self.capacity / 8).min(MOST_LENT / self.len() as u32)
    }

    /// Returns how many connections this rank's share of the devices serves, on a host with so many ranks.
    pub fn share(&self, neighbours: usize) -> usize {
        let pairs = self.devices.iter().map(|device| device.port.limits.max_qp).min().unwrap_or(0) as usize;
        // An eighth is left to the kernel and to other libraries. Each rail and the rank itself take one more.
        let by_pairs = ((pairs - pairs / 8) / neighbours.max(1)).saturating_sub(self.len() + 1);
        let by_buffers = (self.capacity - self.lendable()) / (u32::from(self.options.first_window) + 1);
        by_pairs.min(by_buffers.min(self.most_requests) as usize)
    }

    /// Returns the atomics that this rank offers. With several ports it has none: those of two devices are not atomic
    /// against each other, and one that a failed port leaves unanswered can be neither repeated nor dropped.
    pub fn atomics(&self) -> Atomics {
        if self.len() > 1 { Atomics::None } else { self.devices[0].atomics() }
    }

    /// Registers `count` buffers for a packet each.
    pub fn allocate(&self, count: usize) -> Result<(Memory, Vec<Buffer>), Fault> {
        Buffer::allocate(&self.devices, count, self.options.packet)
            .map_err(self.devices[0].cannot("register buffers"))
    }
}
