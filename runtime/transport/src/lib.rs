//! The transports, which only move bytes. Matching, rendezvous, flow control and datatypes belong to the layers
//! above, which reach every peer through [`Links`]. Identity and address exchange belong to `weft_job`, below.
//!
//! A transport between hosts is a folder here, with a function `open` as in [`Driver`], and a row in
//! [`weft_settings::network_transports!`].

mod adapters;
mod budget;
mod detail;
mod device;
mod gpu;
mod links;
mod loopback;
mod memory_offer;
mod networks;
mod one_sided;
mod region;
mod registration;
#[cfg(test)]
mod rig;
mod shm;
pub mod valgrind;

/// Declares each transport's module, and exports its [`Driver`] as `weft_transport_<name>`. Only a variant's C file
/// refers to those, so the linker drops the transports that it does not name.
macro_rules! declare_transports {
    ($($(#[$doc:meta])* $Name:ident($name:ident, preference = $preference:literal) $fields:tt)*) => {$(
        mod $name;

        const _: () = {
            #[unsafe(export_name = concat!("weft_transport_", stringify!($name)))]
            static DRIVER: Driver = Driver { name: stringify!($name), open: $name::open };
        };
    )*};
}

weft_settings::network_transports!(declare_transports);

pub use budget::{ConnectionBudget, LastUse};
pub use detail::Detail;
pub use device::Device;
pub use gpu::{GpuAllocation, GpuRegion, gpu_idle_limit};
#[cfg(feature = "simulation")]
pub use links::SimulatedHost;
pub use links::{Links, Start, Variant};
pub use memory_offer::MemoryOffer;
pub use one_sided::{Access, Atomics, OneSided};
pub use region::Region;
pub use shm::{
    Awaited, Draft, FETCHING_AHEAD_PAYS, Handover, HostBoards, Invitation, Key, Neighbour, Post, Refusal,
    SharedMemory, Watch, prefetch,
};
pub use shm::{allocate_mapped, free_mapped};
pub use verbs::verbs_pinned_bytes;
// The trait `Transport` speaks these.
pub use weft_job::{Fault, Peer, Wake};
pub use weft_topology::Seat;

/// The checks that fuzz/ runs. Each feeds any bytes to a parser, and panics if that misbehaves.
#[cfg(feature = "fuzz")]
pub mod fuzz {
    pub use crate::ofi::fuzz::*;
    pub use crate::tcp::fuzz::*;
    pub use crate::verbs::fuzz::*;
}

/// The length of the header that most of the core's messages begin with.
pub const HEADER: usize = 16;
/// What a transport adds to an eager limit for the core's headers.
const HEADER_ROOM: usize = 64;

/// What a peer needs to read an exposed region. Its meaning is the transport's own.
pub type RemoteKey = [u64; 3];

/// The lengths at which the protocol changes on one transport.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// The longest message, with the core's header, that is sent before its receive is posted.
    pub eager: usize,
    /// The length, with the core's header, of the pieces in which longer data is copied.
    pub fragment: usize,
    /// The length from which contiguous data is exposed and read, not copied. It is `usize::MAX` for never.
    pub read_from: usize,
}

/// The receiver of what [`Transport::poll`] finds.
pub trait Inbox {
    /// Takes one message. Those from one peer arrive in the order of their commits.
    fn message(&mut self, from: Peer, bytes: &[u8]);
    /// Takes a message from a process of a remote world, which the inbox may never have heard of.
    fn foreign_message(&mut self, from: Peer, bytes: &[u8]) {
        self.message(from, bytes);
    }
    /// Whether the inbox's owner has something to send, which a peer may be waiting for.
    fn is_impatient(&self) -> bool {
        false
    }
    /// Takes note that a process of a remote world has come or gone.
    fn connections_changed(&mut self) {}
    /// Takes the end of a [`Transport::read`]. Without `success`, the protocol has the data copied instead.
    fn read_finished(&mut self, token: u32, success: bool);
    /// Takes the end of a [`OneSided::start`]. `fetched` is an atomic's old value.
    fn access_finished(&mut self, _token: u64, _fetched: u64) {}
}

/// A carrier of ordered messages between this rank and its peers. No method blocks, and a peer is connected on its
/// first use.
pub trait Transport {
    /// Returns the transport's name, as in its row of the table.
    fn name(&self) -> &'static str;

    fn limits(&self) -> Limits;

    /// Says why no port of this rank reaches one of `peer`, if their addresses show that. Both ranks get the same answer.
    fn check_path(&mut self, _peer: Peer) -> Result<(), Fault> {
        Ok(())
    }

    /// Returns room for exactly `len` bytes, which is at most the larger of the eager and fragment limits. `None`
    /// means "full for now": the caller polls and asks again, and a sleeper is woken when there is room.
    fn reserve(&mut self, peer: Peer, len: usize) -> Option<&mut [u8]>;

    /// Sends what was just reserved. Delivery may wait for a later poll only if the link is busy.
    fn commit(&mut self, peer: Peer);

    /// Does a bounded amount of work. A fault, such as a dead peer, ends the job.
    fn poll(&mut self, inbox: &mut dyn Inbox) -> Result<(), Fault>;

    /// Whether a short message would probably be taken now. It spares exposing memory only to withdraw it again.
    fn has_room(&mut self, _peer: Peer) -> bool {
        true
    }

    /// Whether this many bytes would probably be taken now, in pieces.
    fn has_room_for(&mut self, _peer: Peer, _bytes: usize) -> bool {
        true
    }

    /// Lets `peer` read `memory` until it is withdrawn. With `None` the protocol copies the data.
    fn expose(&mut self, _peer: Peer, _memory: Region) -> Option<RemoteKey> {
        None
    }

    /// Ends the exposure that gave `key`.
    fn withdraw(&mut self, _key: RemoteKey) {}

    /// Starts filling `into` from the start of a region that `peer` exposed; a later poll reports `token`.
    /// With `false` nothing was started and the core has the data copied.
    fn read(&mut self, _peer: Peer, _key: RemoteKey, _into: Region, _token: u32) -> bool {
        false
    }

    /// Fills `into` at once from `offset` on in a region that `peer` exposed, and returns whether it could. The key may
    /// have been withdrawn, and the bytes may then be any. A transport that can do this also answers
    /// [`Transport::holds_any_from`].
    fn read_now(&mut self, _peer: Peer, _key: RemoteKey, _offset: usize, _into: Region) -> bool {
        false
    }

    /// Whether something that `peer` has committed is still to be delivered.
    fn holds_any_from(&self, _peer: Peer) -> bool {
        false
    }

    /// Whether a read by this key is a plain copy from a mapping, with no system call.
    fn is_mapped(&self, _key: RemoteKey) -> bool {
        false
    }

    /// Whether only a clock can tell if a read beats having the data copied.
    fn reads_need_tuning(&self) -> bool {
        false
    }

    /// Exposes a GPU's memory, as [`Transport::expose`] does the host's. A peer reads both in the same way.
    fn expose_gpu(&mut self, _memory: GpuRegion) -> Option<RemoteKey> {
        None
    }

    /// Starts a [`Transport::read`] into a GPU's memory.
    fn read_to_gpu(&mut self, _peer: Peer, _key: RemoteKey, _into: GpuRegion, _token: u32) -> bool {
        false
    }

    /// Returns the device that reaches a peer's memory, if the transport has one.
    fn one_sided(&mut self) -> Option<&mut dyn OneSided> {
        None
    }

    /// Prepares for a sleep. The caller polls once more before it sleeps.
    fn arm(&mut self) -> Wake<'_>;

    /// Undoes [`Transport::arm`] after the sleep.
    fn disarm(&mut self) {}

    /// Takes one step towards closing, and returns whether all that was committed will arrive even if this process
    /// ends. It is called between polls, once this rank has stopped sending, until it says so. From the first call, a
    /// peer's leaving is no fault. Peers may go on.
    fn close(&mut self) -> bool {
        true
    }

    /// Whether `peer` has closed its end, and all that it sent before has been delivered.
    fn has_left(&mut self, _peer: Peer) -> bool {
        false
    }

    /// Returns the transport's device and counters, for `WEFT_REPORT=transports` and the performance variables.
    fn details(&self) -> Vec<(&'static str, Detail)> {
        Vec::new()
    }
}

/// The entry point of a transport between hosts. A variant lists the exported `weft_transport_<name>` drivers that it
/// holds.
pub struct Driver {
    pub name: &'static str,
    /// Starts the transport and publishes its address. Peers' addresses can be read once it is in use.
    pub open: fn(&weft_job::Job) -> Result<Box<dyn Transport>, Fault>,
}
