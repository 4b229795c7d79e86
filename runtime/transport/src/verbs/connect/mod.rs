//! The connection manager, whose thread makes connections on first use.
//!
//! The thread answers while the program computes. So a connector never waits for its peer to enter MPI, and a request
//! that goes unanswered means that the peer is stopped or cannot be reached. The thread is on no message's path,
//! except that it posts a held packet which the rank has left behind.

pub(super) mod address;
mod datagrams;
mod path;
mod rdma_cm;
mod table;

use std::collections::BTreeMap;
use std::os::fd::BorrowedFd;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use weft_job::stop_probe::{StopProbes, TICKS};
use weft_job::{Context, Job, Secret, background};
use weft_settings::float::Untrapped;

use super::device::{Device, name_of, survey};
use super::options::{Choice, Options};
use super::packet::OVERHEAD;
use super::port::{self, Link};
use super::queues::Pair;
use super::shared::{Command, Endpoint, Established, Event, Shared, lock};
use super::sys::{IBV_QPT_RC, Ibverbs};
use crate::{Fault, Peer};
pub use address::Address;
use address::FabricAddress;
use datagrams::Datagrams;
use rdma_cm::{Listener, RdmaCm};
use table::{Attempt, ConnectionTable};

const RETRY_EVERY: Duration = Duration::from_millis(250);
const LONGEST_HOLD: Duration = Duration::from_millis(2);

/// A way to connect. A fault is one of this host; a peer that fails to answer is only tried again.
trait Method: Send {
    fn address(&self) -> FabricAddress;

    /// Returns a descriptor that is readable when there is something to serve.
    fn descriptor(&self) -> BorrowedFd<'_>;

    /// Sends the request of the table's attempt to reach `peer`, or repeats it if it may have been lost.
    fn attempt(&mut self, table: &mut ConnectionTable, peer: Peer) -> Result<(), Fault>;

    fn serve(&mut self, table: &mut ConnectionTable) -> Result<(), Fault>;
}

/// The rank's handle on the thread, which stops when this is dropped.
pub struct ConnectionManager {
    thread: Option<JoinHandle<Worker>>,
    /// The thread's state after it has ended. It is kept until the rank's connections are gone, since they may belong
    /// to its method.
    stopped: Option<Worker>,
    pub uses_rdma_cm: bool,
    terms: String,
    pub shared: Arc<Shared>,
}

impl ConnectionManager {
    /// Opens the device, starts accepting connections and publishes the address.
    pub fn start(job: &Job) -> Result<ConnectionManager, Fault> {
        let options = Options::read(job.size)?;
        let (ports, contexts) = survey(Ibverbs::load()?)?;
        let port = port::choose(ports, &options.device, options.gid_index)?;
        let uses_rdma_cm = match (options.rdma_cm, port.link) {
            (Choice::Off, Link::Iwarp) => {
                let device = port.device;
                return Err(Fault::new(format!(
                    "{device} is iWARP, which needs RDMA CM; unset WEFT_VERBS_RDMA_CM"
                )));
            }
            (choice, link) => choice == Choice::On || link == Link::Iwarp,
        };
        let terms = format!(
            "{:?} {} RDMA CM and messages of {} bytes",
            port.link,
            if uses_rdma_cm { "with" } else { "without" },
            options.packet - OVERHEAD
        );

        let listener = uses_rdma_cm.then(|| Listener::on(&port)).transpose()?;
        // SAFETY: each context is open, and the one that is used goes with its owner.
        let device = unsafe {
            let ours = contexts.into_iter().find(|context| name_of(context.pointer()) == port.device);
            let context = match (&listener, ours) {
                (Some(listener), _) => (listener.context(), None),
                (None, Some(ours)) => (ours.pointer(), Some(ours)),
                (None, None) => return Err(Fault::new(format!("{} has been renamed", port.device))),
            };
            Device::new(context, port, options, job.is_restarted())?
        };
        let shared = Shared::new(&device, job.rank, job.size)?;
        let method: Box<dyn Method> = match listener {
            Some(listener) => Box::new(RdmaCm::new(listener)),
            None => Box::new(Datagrams::new(&device).map_err(device.cannot("create a datagram queue pair"))?),
        };
        let address = Address::new(method.address(), terms.clone())?;
        address.publish(job)?;

        let table = ConnectionTable {
            attempts: BTreeMap::new(),
            connected: BTreeMap::new(),
            address,
            shared: shared.clone(),
        };
        let worker = Worker { table, method, stop_probes: StopProbes::new(job, device.options.timeout) };
        let thread = background::spawn("weft-verbs", || worker.run()).cannot("start a thread")?;
        Ok(ConnectionManager { thread: Some(thread), stopped: None, uses_rdma_cm, terms, shared })
    }

    /// Starts to connect to `peer`. The connection will come as an event.
    pub fn connect(&self, job: &Job, peer: Peer) -> Result<(), Fault> {
        let address = Address::of(job, peer)?;
        if address.terms != self.terms {
            return Err(Fault::new(format!(
                "rank {peer} on {} uses {}, and this rank {}; give both the same kind of device and the same \
                 WEFT_VERBS_RDMA_CM and WEFT_VERBS_EAGER_LIMIT",
                address.host, address.terms, self.terms
            )));
        }
        self.shared.commands.put(Command::Connect(peer, address));
        Ok(())
    }

    /// Makes one queue pair that is joined to itself, for this rank's atomics on its own memory. It carries no
    /// packets.
    pub fn connect_to_self(&self) -> Result<Established, Fault> {
        let _untrapped = Untrapped::new();
        let shared = &self.shared;
        let device = self.shared.device();
        let secret = Secret::random()?;
        let pair = Pair::new(&shared.queues, IBV_QPT_RC, shared.depths())
            .and_then(|pair| {
                path::join(&pair, &path::address(device, 0), pair.number, &secret).map(|()| pair)
            })
            .map_err(device.cannot("connect this rank to itself"))?;
        let endpoint = Arc::new(Endpoint { pair, held: Mutex::new(None), id: None });
        Ok(Established {
            peer: shared.rank,
            endpoint,
            keep_alive: shared.keep_alive.remote(),
            is_connector: true,
        })
    }
}

impl Drop for ConnectionManager {
    fn drop(&mut self) {
        self.shared.commands.put(Command::Stop);
        self.stopped = self.thread.take().and_then(|thread| thread.join().ok());
        // Connections that the rank never heard of.
        self.shared.events.take();
    }
}

struct Worker {
    table: ConnectionTable,
    method: Box<dyn Method>,
    stop_probes: StopProbes,
}

impl Worker {
    fn run(mut self) -> Worker {
        if let Err(fault) = self.work() {
            self.table.shared.events.put(Event::Failed(fault));
        }
        self
    }

    fn work(&mut self) -> Result<(), Fault> {
        let shared = self.table.shared.clone();
        let timeout = shared.device().options.timeout;
        let mut ticked = Instant::now();
        let mut attempted = Instant::now();
        let mut flush_at = None;
        loop {
            for command in shared.commands.take() {
                let Command::Connect(peer, address) = command else { return Ok(()) };
                if self.table.attempts.is_empty() {
                    attempted = Instant::now();
                }
                if !self.table.connected.contains_key(&peer) {
                    self.table.attempts.insert(
                        peer,
                        Attempt { address, quiet_ticks: 0, is_stopped: false, last_error: None },
                    );
                    self.method.attempt(&mut self.table, peer)?;
                    self.method.serve(&mut self.table)?;
                }
            }
            self.method.serve(&mut self.table)?;

            let now = Instant::now();
            if now >= attempted + RETRY_EVERY {
                self.retry()?;
                attempted = now;
            }
            if now >= ticked + timeout / TICKS {
                // However long this process was suspended, that is one tick.
                ticked = now;
                self.tick(timeout);
                if !shared.events.has_items() {
                    shared.events.put(Event::Tick);
                }
            }
            if flush_at.take_if(|due| now >= *due).is_some() {
                self.flush();
            }
            if shared.flush_is_due.load(SeqCst) {
                flush_at.get_or_insert(now + LONGEST_HOLD);
            }

            let retry_at = (!self.table.attempts.is_empty()).then_some(attempted + RETRY_EVERY);
            let wake_at = retry_at.into_iter().chain(flush_at).fold(ticked + timeout / TICKS, Instant::min);
            let limit = Timespec::try_from(wake_at.saturating_duration_since(Instant::now())).ok();
            let method = self.method.descriptor();
            let watched =
                &mut [PollFd::new(&shared.commands.bell, PollFlags::IN), PollFd::new(&method, PollFlags::IN)];
            let _ = poll(watched, limit.as_ref());
        }
    }

    /// Repeats the unanswered requests. A stopped peer is left alone, since it would find them all waiting when it
    /// resumes.
    fn retry(&mut self) -> Result<(), Fault> {
        for peer in self.table.attempts.keys().copied().collect::<Vec<_>>() {
            if self.table.attempts.get(&peer).is_some_and(|attempt| !attempt.is_stopped) {
                self.method.attempt(&mut self.table, peer)?;
                self.method.serve(&mut self.table)?;
            }
        }
        Ok(())
    }

    /// Gives up the attempts that have gone unanswered for the whole timeout.
    fn tick(&mut self, timeout: Duration) {
        let ConnectionTable { attempts, address, shared, .. } = &mut self.table;
        attempts.retain(|&peer, attempt| {
            attempt.is_stopped = self.stop_probes.tick(peer, &mut attempt.quiet_ticks);
            if attempt.quiet_ticks < TICKS {
                return true;
            }
            let last_error =
                attempt.last_error.take().map(|last_error| format!(" ({last_error})")).unwrap_or_default();
            let theirs = attempt.address.fabric;
            let ours = address.fabric;
            let seconds = timeout.as_secs();
            let reason = format!("{theirs} has not answered {ours} for {seconds} s{last_error}");
            shared.events.put(Event::Unreachable(peer, reason));
            false
        });
        self.stop_probes.retain(|peer| attempts.contains_key(&peer));
    }

    fn flush(&self) {
        self.table.shared.flush_is_due.store(false, SeqCst);
        for endpoint in self.table.connected.values() {
            let mut held = lock(&endpoint.held);
            // If it fails, the rank finds that its request never completes.
            if let Some(draft) = held.take() {
                let _ = draft.post(&endpoint.pair);
            }
        }
    }
}
