//! The ranks of each host tell each other their sizes and map one piece of memory. Then all agree on the means of access
//! that every one of them has.

use std::cell::RefCell;
use std::rc::Rc;

use weft_transport::{Atomics, Fault, Handover, Neighbour, RemoteKey};

use super::descriptor::{Descriptor, Proposal, Summary, gather_descriptors};
use super::members::{Member, Members};
use super::site::Site;
use super::table::Table;
use super::{Arbiter, Area, Directory, Reach, gpu, mapping, service, unshare, withdraw};
use crate::comm::Comm;
use crate::window::bounce_buffer::BOUNCE_BUFFER;
use crate::window::host::{HEADER, Host};
use crate::window::place::Chunk;
use crate::window::service::Exposed;
use crate::{Result, Span};

const PAGE: usize = 4096;

/// The memory that a rank brings to a window.
pub enum Memory {
    /// The program's own memory, with its address.
    Given(usize, Span),
    Allocated(usize),
    /// Memory to be allocated so that every member can load and store it.
    Shared(usize),
    Dynamic,
}

/// Returns where each neighbour's data begins in the host's memory, and the length of it all.
fn lay_out(sizes: impl ExactSizeIterator<Item = usize>, is_contiguous: bool) -> (Vec<usize>, usize) {
    let mut end = (sizes.len() * HEADER).next_multiple_of(PAGE);
    let starts = sizes.map(|size| {
        let room = if is_contiguous { size } else { size.next_multiple_of(PAGE) };
        let start = end;
        end = end.saturating_add(room);
        start
    });
    (starts.collect(), end)
}

/// What this rank has set up on its own host, before the ranks choose their means of access.
struct Local {
    /// Each neighbour's data, if MPI has allocated it.
    allocated: Option<Vec<Span>>,
    /// Each neighbour's process, where the kernel reaches the program's memory in it.
    processes: Vec<Option<Neighbour>>,
    /// This rank's data and its address.
    data: Span,
    base: usize,
    is_dynamic: bool,
    exposed: Rc<Exposed>,
    /// The host's room for the descriptors of other hosts' ranks.
    table: Span,
}

impl Local {
    /// Maps the host's memory. The first neighbour also gets the handover, which it must serve.
    fn map(
        comm: &Comm,
        site: &Site,
        memory: &Memory,
        proposals: &[Proposal],
    ) -> Result<(Local, Option<Handover>), Fault> {
        let me = site.me;
        let is_allocated = matches!(memory, Memory::Allocated(_) | Memory::Shared(_));
        let size_of = |proposal: &Proposal| if is_allocated { proposal.size } else { BOUNCE_BUFFER };
        let is_contiguous = proposals.iter().any(|proposal| proposal.is_contiguous);
        let (starts, end) = lay_out(proposals.iter().map(size_of), is_contiguous);
        let len = end.saturating_add(if site.leaders.is_some() { Table::room(comm.size()) } else { 0 });
        let places = Vec::from_iter(proposals.iter().map(|proposal| proposal.place));
        let (mapping, handover) = mapping::map(comm, site, len, &places)?;
        let host = Host::new(mapping, me, proposals.len());
        let table = host.memory.slice(end..len);

        let part =
            |(start, proposal): (usize, &Proposal)| host.memory.slice(start..start + size_of(proposal));
        let allocated = is_allocated.then(|| Vec::from_iter(starts.into_iter().zip(proposals).map(part)));
        let (base, data) = match (memory, &allocated) {
            (Memory::Given(base, span), _) => {
                span.expect_unseen_writes();
                (*base, span.clone())
            }
            (_, Some(parts)) => (parts[me].address().unwrap_or_default(), parts[me].clone()),
            (_, None) => (0, Span::EMPTY),
        };
        let process = |rank: &u32| comm.engine.messaging.borrow().links.neighbour(comm.group.peer(*rank));
        let processes =
            site.ranks.iter().map(|rank| if is_allocated { None } else { process(rank) }).collect();
        let chunk = (!data.is_empty()).then(|| Chunk { start: base, len: data.len(), handle: data.clone() });
        let exposed = Rc::new(Exposed { chunks: RefCell::new(chunk.into_iter().collect()), host });
        let is_dynamic = matches!(memory, Memory::Dynamic);
        Ok((Local { allocated, processes, data, base, is_dynamic, exposed, table }, handover))
    }

    fn is_in_host(&self) -> bool {
        self.data.address().is_some()
    }

    /// Makes this rank's descriptor, and returns with it the keys of what it has opened to the device.
    fn describe(&self, comm: &Comm, site: &Site, unit: isize) -> (Descriptor, Vec<RemoteKey>) {
        let reaches_all_neighbours = self.processes.iter().flatten().count() == site.ranks.len() - 1;
        let mut descriptor = Descriptor {
            is_ready: true,
            base: self.base,
            size: self.data.len(),
            unit,
            has_whole_host: site.leaders.is_some(),
            is_on_gpu: self.data.is_on_device(),
            uses_kernel: self.is_in_host() && reaches_all_neighbours,
            ..Descriptor::unready()
        };
        let host = &self.exposed.host;
        let keys = if site.spans_hosts {
            descriptor.open_to_device(comm, &host.header(host.me), &self.data)
        } else {
            Vec::new()
        };
        (descriptor, keys)
    }
}

/// The means of access that all the ranks have.
struct Means {
    uses_device: bool,
    atomics: Atomics,
    uses_kernel: bool,
    /// Each neighbour's data, if all of it is on GPUs that map each other's memory.
    on_gpus: Option<Vec<Span>>,
}

impl Means {
    /// Chooses the means. The call is collective if any rank's data is on a GPU.
    fn choose(
        comm: &Comm,
        site: &Site,
        local: &Local,
        descriptors: &[Descriptor],
        summary: &Summary,
    ) -> Means {
        let Summary { any, all } = summary;
        let size_of = |neighbour: usize| descriptors[neighbour].size;
        let on_gpus = any.is_on_gpu.then(|| gpu::map_neighbours(comm, site, &local.data, size_of));
        let has_one_network = all.network != 0 && all.network == any.network;
        Means {
            uses_device: has_one_network && (all.atomics != Atomics::None || !local.is_dynamic),
            atomics: all.atomics,
            uses_kernel: descriptors.iter().all(|descriptor| descriptor.uses_kernel),
            on_gpus: on_gpus.filter(|mapped| !mapped.is_empty()),
        }
    }

    fn arbiter(&self, local: &Local) -> Arbiter {
        match self.atomics {
            Atomics::AmongThemselves | Atomics::Coherent if self.uses_device => {
                Arbiter::Device { is_coherent: self.atomics == Atomics::Coherent }
            }
            _ if self.uses_kernel && local.processes.len() > 1 => Arbiter::HostLock,
            _ => Arbiter::Processors,
        }
    }

    /// Returns the best way to the rank that has this number on this host.
    fn reach(&self, local: &Local, neighbour: usize) -> Reach {
        if let Some(parts) = local.allocated.as_ref().or(self.on_gpus.as_ref()) {
            return Reach::Mapped(parts[neighbour].clone());
        }
        if neighbour == local.exposed.host.me && local.is_in_host() && !local.is_dynamic {
            return Reach::Mapped(local.data.clone());
        }
        let process = local.processes[neighbour].filter(|_| self.uses_kernel);
        process.map_or(Reach::from_afar(self.uses_device), Reach::Kernel)
    }

    /// Whether this rank and others send each other requests.
    fn needs_requests(&self, site: &Site, local: &Local) -> bool {
        let is_afar = |neighbour| match self.reach(local, neighbour) {
            Reach::Messages => neighbour != site.me,
            reach => matches!(reach, Reach::Device),
        };
        let device_does_all = self.uses_device && self.atomics != Atomics::None;
        !device_does_all && (site.spans_hosts || (0..site.ranks.len()).any(is_afar))
    }
}

impl Area {
    /// Makes an area, whose `name` no other has. The call is collective, and fails on all ranks or none. Nothing else may
    /// use `comm`'s point-to-point tags. With `is_contiguous`, each rank's allocated memory follows its neighbour's at once.
    pub fn new(comm: Rc<Comm>, name: u64, memory: &Memory, unit: isize, is_contiguous: bool) -> Result<Area> {
        let engine = &comm.engine;
        let site = Site::of(&comm, matches!(memory, Memory::Shared(_)));
        let proposals = Proposal::gather(&comm, &site, memory, is_contiguous);
        let (local, handover) = Local::map(&comm, &site, memory, &proposals).map_err(|fault| {
            gather_descriptors(&comm, &site, &Descriptor::unready(), None);
            mapping::refusal(&comm, Some(fault))
        })?;
        let (mine, mut keys) = local.describe(&comm, &site, unit);

        // Requests may come as soon as any other rank has heard from all.
        service(engine).exposed.insert(name, local.exposed.clone());
        let (descriptors, summary, fault) = gather_descriptors(&comm, &site, &mine, handover);
        if !summary.all.is_ready {
            withdraw(engine, name, keys);
            return Err(mapping::refusal(&comm, fault));
        }

        let means = Means::choose(&comm, &site, &local, &descriptors, &summary);
        if !means.uses_device {
            keys.drain(..).for_each(|key| unshare(engine, key));
        }
        let exchange = || Table::exchange(&comm, &site, &summary, &descriptors, local.table.clone());
        let neighbour = |number: usize| {
            let peer = comm.group.peer(site.ranks[number]);
            Member::new(peer, &descriptors[number], means.reach(&local, number), Some(number))
        };
        Ok(Area {
            table: site.spans_hosts.then(exchange),
            members: Members::new(comm.size(), &site.ranks, neighbour),
            needs_progress_thread: means.needs_requests(&site, &local).into(),
            has_only_short_accumulates: false,
            name,
            uses_device: means.uses_device,
            arbiter: means.arbiter(&local),
            unsettled: RefCell::default(),
            directory: local.is_dynamic.then(|| Directory::new(means.uses_device).into()),
            exposed: local.exposed,
            neighbours: site.ranks,
            shared: keys.into(),
            refused: Rc::default(),
            comm,
        })
    }
}
