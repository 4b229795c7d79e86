//! What the two ways of connecting have in common. Each carries greetings and makes queue pairs, and decides nothing.

use std::io;
use std::os::fd::BorrowedFd;
use std::ptr::null_mut;

use weft_job::Secret;

use super::address::{FabricAddress, Greeting, Signed};
use crate::verbs::connection::Endpoint;
use crate::verbs::device::Device;
use crate::verbs::sys::{Owned, rdma_cm_id};
use crate::{Fault, Peer};

/// Whom one rail's call is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Callee {
    pub peer: Peer,
    pub is_stripe: bool,
}

/// Why a connection could not be made just now.
pub enum Setback {
    /// This host lacks something that closing another connection would free.
    Shortage(Fault),
    Path(String),
}

impl Setback {
    pub fn path(reason: impl ToString) -> Setback {
        Setback::Path(reason.to_string())
    }

    pub fn no_pair(device: &Device) -> impl Fn(io::Error) -> Setback {
        move |error| {
            let (fault, most) = (device.cannot("create a queue pair")(error), device.port.limits.max_qp);
            Setback::Shortage(Fault::new(format!("{fault} (the device has {most} for the whole host)")))
        }
    }
}

/// Where a greeting came from.
#[derive(Default)]
pub struct Origin {
    /// For a datagram, its sender and that one's reliable pair.
    pub address: FabricAddress,
    pub pair: u32,
    /// For a request by RDMA CM, its id and how many reads it allows in each direction.
    pub id: Option<Owned<rdma_cm_id>>,
    pub depths: (u8, u8),
}

/// What names an endpoint that the network has taken.
#[derive(Clone, Copy)]
pub struct Handle {
    pub pair: u32,
    pub id: *mut rdma_cm_id,
}

impl Handle {
    pub fn of(endpoint: &Endpoint) -> Handle {
        Handle { pair: endpoint.pair.number, id: endpoint.id.as_ref().map_or(null_mut(), Owned::pointer) }
    }
}

pub enum Signal {
    /// A greeting has come, whose signature also covers `rest`.
    Heard {
        signed: Signed,
        rest: Vec<u8>,
        origin: Origin,
    },
    Failed(Callee, Setback),
    /// The peer has ended the connection whose RDMA CM id is at this address.
    HungUp(usize),
}

/// One rail's way to connect. `secret` is always the acceptor's, and `first` the number of the first packet.
pub trait Method: Send {
    fn address(&self) -> FabricAddress;

    /// Returns a descriptor that is readable when there is a signal.
    fn descriptor(&self) -> BorrowedFd<'_>;

    fn next_signal(&mut self) -> Result<Option<Signal>, Fault>;

    /// Sends a request, or repeats it if it may have been lost.
    fn call(
        &mut self,
        callee: Callee,
        to: &FabricAddress,
        request: Greeting,
        secret: &Secret,
    ) -> Result<(), Setback>;

    fn cancel(&mut self, callee: Callee);

    /// Returns the connector's end of a call that has been accepted.
    fn complete(&mut self, callee: Callee, answer: &Origin, first: u32) -> Result<Endpoint, Setback>;

    /// Makes the acceptor's end for a request.
    fn prepare(&mut self, request: &mut Origin, first: u32) -> Result<Endpoint, Setback>;

    /// Lets the connector send, once the acceptor's end is ready to receive.
    fn accept(
        &mut self,
        request: &Origin,
        handle: Handle,
        answer: Greeting,
        secret: &Secret,
    ) -> io::Result<()>;

    fn refuse(&mut self, request: Origin, answer: Option<(Greeting, &Secret)>);
}
