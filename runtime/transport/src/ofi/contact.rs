//! A peer that this rank has written to or heard from.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use weft_job::{Job, Secret, host_name};

use super::NAME;
use super::endpoint::{Address, Endpoint, Remote};
use super::envelope::Order;
use super::losses::Losses;
use super::transfer::Transfer;
use crate::{Fault, Peer};

pub struct Contact {
    pub rank: Peer,
    host: String,
    pub address: Address,
    pub secret: Secret,
    pub numbered: u32,
    /// The slot and length of a message that the provider has not taken yet.
    pub refused: Option<(usize, usize)>,
    pub keep_alive: Remote,
    pub quiet_ticks: u32,
    /// Whether an atomic is under way, and those that wait for it.
    pub has_atomic: bool,
    pub later_atomics: VecDeque<Transfer>,
    pub slots_held: usize,
    pub order: Order,
    pub losses: Losses,
    pub was_greeted: bool,
    pub has_greeted: bool,
    pub said_goodbye: bool,
    pub heard_goodbye: bool,
}

/// What a rank publishes through the launcher.
#[derive(Serialize, Deserialize)]
struct Published {
    secret: Secret,
    host: String,
    terms: String,
    /// The place and the key of the word that keep-alive probes read.
    keep_alive: [u64; 2],
    /// The endpoint's name, in the provider's format.
    name: Vec<u8>,
}

/// Publishes what [`Contact::look_up`] reads.
pub fn publish(
    job: &Job,
    endpoint: &Endpoint,
    secret: Secret,
    keep_alive: [u64; 2],
    buffer_len: usize,
) -> Result<(), Fault> {
    let name = endpoint.name().map_err(|code| {
        Fault::new(format!("cannot get the address of a libfabric endpoint: {}", endpoint.explain(code)))
    })?;
    job.put(
        NAME,
        &Published { secret, host: host_name(), terms: terms(endpoint, buffer_len), keep_alive, name },
    )
}

/// Describes what two ranks must agree on.
fn terms(endpoint: &Endpoint, buffer_len: usize) -> String {
    let provider = &endpoint.offer().provider;
    let format = endpoint.offer().address_format;
    format!("provider {provider} (address format {format}) with buffers of {buffer_len} bytes")
}

impl Contact {
    pub fn look_up(job: &Job, endpoint: &Endpoint, rank: Peer, buffer_len: usize) -> Result<Contact, Fault> {
        let Published { secret, host, terms: theirs, keep_alive: [place, key], name } =
            job.get(rank, NAME)?;
        let ours = terms(endpoint, buffer_len);
        if theirs != ours {
            return Err(Fault::new(format!(
                "rank {rank} on {host} uses libfabric's {theirs}, and this rank its {ours}; \
                 give every rank the same WEFT_OFI_PROVIDER and WEFT_OFI_EAGER_LIMIT"
            )));
        }
        // SAFETY: the provider and the format are ours.
        let address = unsafe { endpoint.insert(&name) }.ok_or_else(|| {
            Fault::new(format!(
                "libfabric refuses the address of rank {rank} on {host}; check WEFT_OFI_DEVICE"
            ))
        })?;
        Ok(Contact {
            rank,
            host,
            address,
            secret,
            numbered: 0,
            refused: None,
            keep_alive: Remote { peer: address, place, key },
            quiet_ticks: 0,
            has_atomic: false,
            later_atomics: VecDeque::new(),
            slots_held: 0,
            order: Order::default(),
            losses: Losses::default(),
            was_greeted: false,
            has_greeted: false,
            said_goodbye: false,
            heard_goodbye: false,
        })
    }

    /// Whether a message has passed either way. Otherwise this rank has only accessed the peer's memory, and the peer
    /// may not know of it.
    pub fn exchanges_messages(&self) -> bool {
        self.was_greeted || self.has_greeted
    }
}

impl std::fmt::Display for Contact {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "rank {} on {}", self.rank, self.host)
    }
}
