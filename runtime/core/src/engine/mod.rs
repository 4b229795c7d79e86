//! One process's MPI state, on top of its progress engine.

mod ports;
mod remote;

use std::cell::{Cell, RefCell};
use std::ops::Deref;
use std::rc::Rc;

use weft_datatype::ScratchPool;
use weft_job::ConnectionTable;
use weft_protocol::{Lane, ProgressEngine, Slab};
use weft_transport::{Fault, Links, Peer};

use crate::activity::Request;
use crate::gpu::HOST_MEMORY_KINDS;
use crate::send_buffer::SendBuffer;
use crate::tuning::Tuning;
pub use ports::Meeting;
use ports::Ports;
pub(crate) use remote::{CONTACT_WORDS, contact_from};

/// One process's MPI state. It is a plain value, so tests can run a thousand in one process.
pub struct Engine {
    progress: ProgressEngine,
    /// The buffer for buffered sends on communicators that have none of their own.
    pub send_buffer: SendBuffer,
    /// The value of `mpi_memory_alloc_kinds`.
    pub memory_kinds: Cell<&'static str>,
    pub(crate) requests: RefCell<Slab<Request>>,
    pub(crate) scratch: ScratchPool,
    pub(crate) connections: Rc<ConnectionTable>,
    /// Gives the number of a process's host.
    pub(crate) host_of: Box<dyn Fn(Peer) -> u32>,
    pub(crate) tuning: Tuning,
    /// The job's ranks that share this host's memory, in order.
    pub(crate) neighbours: Vec<Peer>,
    /// Whether the transports may be about to close, whatever sessions are opened meanwhile.
    pub(crate) is_finalizing: Cell<bool>,
    ports: Ports,
    next_name: Cell<u64>,
}

impl Deref for Engine {
    type Target = ProgressEngine;

    #[inline(always)]
    fn deref(&self) -> &ProgressEngine {
        &self.progress
    }
}

impl Engine {
    /// `seed` is random, so that the names that different processes give to communicators do not meet.
    pub fn new(links: Links, host_of: Box<dyn Fn(Peer) -> u32>, seed: u64) -> Result<Rc<Engine>, Fault> {
        Engine::over(ProgressEngine::new(links)?, host_of, seed)
    }

    pub(crate) fn over(
        progress: ProgressEngine,
        host_of: Box<dyn Fn(Peer) -> u32>,
        seed: u64,
    ) -> Result<Rc<Engine>, Fault> {
        let connections = progress.messaging.borrow().links.connection_table().clone();
        let neighbours = progress.messaging.borrow().links.neighbours();
        let of_remote_hosts = connections.clone();
        Ok(Rc::new(Engine {
            progress,
            send_buffer: SendBuffer::default(),
            memory_kinds: Cell::new(HOST_MEMORY_KINDS),
            requests: RefCell::default(),
            scratch: ScratchPool::default(),
            connections,
            host_of: Box::new(move |peer| of_remote_hosts.host(peer).unwrap_or_else(|| host_of(peer))),
            tuning: Tuning::from_settings()?,
            neighbours,
            is_finalizing: Cell::new(false),
            ports: Ports::default(),
            next_name: Cell::new(seed),
        }))
    }

    /// Returns a number that no other communicator, or channel within one, has.
    pub(crate) fn fresh_name(&self) -> u64 {
        self.next_name.replace(self.next_name.get().wrapping_add(1)).wrapping_mul(Lane::COUNT)
    }

    /// Lets communicators be made from groups again. See [`Comm::finalize`](crate::comm::Comm::finalize).
    pub fn end_finalizing(&self) {
        self.is_finalizing.set(false);
        self.note_event();
    }

    /// Ends the job.
    pub(crate) fn fail(&self, fault: Fault) -> ! {
        self.messaging.borrow().links.fail(fault)
    }
}
