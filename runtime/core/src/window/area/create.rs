//! The ranks tell each other their sizes, those of each host map one piece of memory, and then all agree on the means
//! of access that every one of them has.

use std::cell::RefCell;
use std::rc::Rc;

use weft_transport::{Atomics, Fault, Handover, Neighbour, RemoteKey};

use super::descriptor::{Descriptor, Proposal, gather_descriptors};
use super::{Arbiter, Area, Directory, Member, Reach, gpu, mapping, service, unshare, withdraw};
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

/// Returns the ranks that this one shares memory with, itself included.
fn neighbours(comm: &Comm, memory: &Memory) -> Vec<u32> {
    let messaging = comm.engine.messaging.borrow();
    let is_near = |rank: &u32| {
        matches!(memory, Memory::Shared(_))
            || *rank == comm.rank
            || messaging.links.is_neighbour(comm.group.peer(*rank))
    };
    (0..comm.size()).filter(is_near).collect()
}

/// What this rank has set up on its own host, before the ranks choose their means of access.
struct Local {
    proposals: Vec<Proposal>,
    /// The ranks that share this one's memory, itself included.
    neighbours: Vec<u32>,
    /// Each neighbour's data, if MPI has allocated it.
    allocated: Option<Vec<Span>>,
    /// Each neighbour's process, where the kernel reaches the program's memory in it.
    processes: Vec<Option<Neighbour>>,
    /// This rank's data and its address.
    data: Span,
    base: usize,
    is_dynamic: bool,
    exposed: Rc<Exposed>,
}

impl Local {
    /// Maps the host's memory. The first neighbour also gets the handover, which it must serve.
    fn map(
        comm: &Comm,
        memory: &Memory,
        proposals: Vec<Proposal>,
    ) -> Result<(Local, Option<Handover>), Fault> {
        let neighbours = neighbours(comm, memory);
        let me = neighbours.partition_point(|rank| *rank < comm.rank);
        let is_allocated = matches!(memory, Memory::Allocated(_) | Memory::Shared(_));
        let size_of = |rank: &u32| if is_allocated { proposals[*rank as usize].size } else { BOUNCE_BUFFER };
        let is_contiguous = proposals.iter().any(|proposal| proposal.is_contiguous);
        let (starts, len) = lay_out(neighbours.iter().map(size_of), is_contiguous);
        let (mapping, handover) =
            mapping::map(comm, &neighbours, len, |rank| proposals[rank as usize].place)?;
        let host = Host::new(mapping, me, neighbours.len());

        let part = |(start, rank): (usize, &u32)| host.memory.slice(start..start + size_of(rank));
        let allocated = is_allocated.then(|| Vec::from_iter(starts.into_iter().zip(&neighbours).map(part)));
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
            neighbours.iter().map(|rank| if is_allocated { None } else { process(rank) }).collect();
        let chunk = (!data.is_empty()).then(|| Chunk { start: base, len: data.len(), handle: data.clone() });
        let exposed = Rc::new(Exposed { chunks: RefCell::new(chunk.into_iter().collect()), host });
        let is_dynamic = matches!(memory, Memory::Dynamic);
        Ok((Local { proposals, neighbours, allocated, processes, data, base, is_dynamic, exposed }, handover))
    }

    fn is_in_host(&self) -> bool {
        self.data.address().is_some()
    }

    /// Makes this rank's descriptor, and returns with it the keys of what it has opened to the device.
    fn describe(&self, comm: &Comm) -> (Descriptor, Vec<RemoteKey>) {
        let reaches_all_neighbours = self.processes.iter().flatten().count() == self.neighbours.len() - 1;
        let mut descriptor = Descriptor {
            is_ready: true,
            base: self.base,
            is_on_gpu: self.data.is_on_device(),
            uses_kernel: self.is_in_host() && reaches_all_neighbours,
            ..Descriptor::UNREADY
        };
        let host = &self.exposed.host;
        let spans_hosts = self.neighbours.len() < self.proposals.len();
        let keys = if spans_hosts {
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
    fn choose(comm: &Comm, local: &Local, descriptors: &[Descriptor]) -> Means {
        let size_of = |rank: u32| local.proposals[rank as usize].size;
        let is_any_on_gpu = descriptors.iter().any(|descriptor| descriptor.is_on_gpu);
        let on_gpus =
            is_any_on_gpu.then(|| gpu::map_neighbours(comm, &local.neighbours, &local.data, size_of));
        let atomics = descriptors.iter().map(|descriptor| descriptor.atomics).min().unwrap_or(Atomics::None);
        let network = descriptors[0].network;
        let has_one_network =
            network != 0 && descriptors.iter().all(|descriptor| descriptor.network == network);
        Means {
            uses_device: has_one_network && (atomics != Atomics::None || !local.is_dynamic),
            atomics,
            uses_kernel: local.neighbours.iter().all(|rank| descriptors[*rank as usize].uses_kernel),
            on_gpus: on_gpus.filter(|mapped| !mapped.is_empty()),
        }
    }

    fn arbiter(&self, local: &Local) -> Arbiter {
        match self.atomics {
            Atomics::AmongThemselves | Atomics::Coherent if self.uses_device => {
                Arbiter::Device { is_coherent: self.atomics == Atomics::Coherent }
            }
            _ if self.uses_kernel && local.neighbours.len() > 1 => Arbiter::HostLock,
            _ => Arbiter::Processors,
        }
    }

    /// Returns the best way to a rank, which has this number on this host if it is here.
    fn reach(&self, local: &Local, neighbour: Option<usize>) -> Reach {
        let from_afar = if self.uses_device { Reach::Device } else { Reach::Messages };
        let Some(neighbour) = neighbour else { return from_afar };
        if let Some(parts) = local.allocated.as_ref().or(self.on_gpus.as_ref()) {
            return Reach::Mapped(parts[neighbour].clone());
        }
        if neighbour == local.exposed.host.me && local.is_in_host() && !local.is_dynamic {
            return Reach::Mapped(local.data.clone());
        }
        local.processes[neighbour].filter(|_| self.uses_kernel).map_or(from_afar, Reach::Kernel)
    }

    /// Whether this rank and `member` send each other requests.
    fn needs_requests(&self, comm: &Comm, member: &Member) -> bool {
        match member.reach {
            Reach::Messages => member.peer != comm.engine.rank,
            Reach::Device => self.atomics == Atomics::None,
            _ => false,
        }
    }

    fn member(&self, comm: &Comm, local: &Local, rank: u32, descriptor: &Descriptor) -> Member {
        let Proposal { size, unit, .. } = local.proposals[rank as usize];
        let neighbour = local.neighbours.binary_search(&rank).ok();
        Member {
            peer: comm.group.peer(rank),
            base: descriptor.base,
            size,
            unit,
            reach: self.reach(local, neighbour),
            neighbour,
            header_key: descriptor.header_key,
            data_key: descriptor.data_key,
            batches: Default::default(),
            is_listed: Default::default(),
            goes_by_words: Default::default(),
            was_away: Default::default(),
            is_closed: Default::default(),
            listing: Default::default(),
        }
    }
}

impl Area {
    /// Makes an area. The call is collective, and fails on all ranks or none. Nothing else may use `comm`'s
    /// point-to-point tags. With `is_contiguous`, each rank's allocated memory follows its neighbour's at once.
    pub fn new(comm: Rc<Comm>, memory: &Memory, unit: isize, is_contiguous: bool) -> Result<Area> {
        let engine = &comm.engine;
        let proposals = Proposal::gather(&comm, memory, unit, is_contiguous);
        let name = proposals[0].name;
        let (local, handover) = Local::map(&comm, memory, proposals).map_err(|fault| {
            gather_descriptors(&comm, &Descriptor::UNREADY, None);
            mapping::refusal(&comm, Some(fault))
        })?;
        let (mine, mut keys) = local.describe(&comm);

        // Requests may come as soon as any other rank has all the descriptors.
        service(engine).exposed.insert(name, local.exposed.clone());
        let (descriptors, fault) = gather_descriptors(&comm, &mine, handover);
        if descriptors.iter().any(|descriptor| !descriptor.is_ready) {
            withdraw(engine, name, keys);
            return Err(mapping::refusal(&comm, fault));
        }

        let means = Means::choose(&comm, &local, &descriptors);
        if !means.uses_device {
            keys.drain(..).for_each(|key| unshare(engine, key));
        }
        let members =
            (0..).zip(&descriptors).map(|(rank, descriptor)| means.member(&comm, &local, rank, descriptor));
        let members = Box::from_iter(members);
        Ok(Area {
            needs_progress_thread: members.iter().any(|member| means.needs_requests(&comm, member)).into(),
            members,
            name,
            arbiter: means.arbiter(&local),
            unsettled: RefCell::default(),
            directory: local.is_dynamic.then(|| Directory::new(means.uses_device).into()),
            exposed: local.exposed,
            shared: keys.into(),
            refused: Rc::default(),
            comm,
        })
    }
}
