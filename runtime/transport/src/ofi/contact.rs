//! A peer that this rank has written to or heard from.

use std::collections::VecDeque;

use super::endpoint::{Address, Endpoint, Remote};
use super::envelope::Order;
use super::transfer::Transfer;
use super::{NAME, Secret};
use crate::{Fault, Job, Peer};

pub struct Contact {
    pub rank: Peer,
    host: String,
    pub address: Address,
    pub secret: Secret,
    pub numbered: u32,
    /// The slot and length of a message that the provider has not taken yet.
    pub refused: Option<(usize, usize)>,
    pub beacon: Remote,
    pub quiet_ticks: u32,
    /// Whether an atomic is under way, and those that wait for it.
    pub has_atomic: bool,
    pub later_atomics: VecDeque<Transfer>,
    pub slots_held: usize,
    pub order: Order,
    pub was_greeted: bool,
    pub has_greeted: bool,
    pub said_goodbye: bool,
    pub heard_goodbye: bool,
}

/// Publishes what [`Contact::look_up`] reads.
pub fn publish(
    job: &Job,
    endpoint: &Endpoint,
    secret: Secret,
    [place, key]: [u64; 2],
    buffer_len: usize,
) -> Result<(), Fault> {
    let name = endpoint.name().map_err(|code| {
        Fault::new(format!("cannot get the address of a libfabric endpoint: {}", endpoint.explain(code)))
    })?;
    let text = format!("{}\0{}\0", crate::host_name(), terms(endpoint, buffer_len));
    let beacon = (u128::from(key) << 64 | u128::from(place)).to_le_bytes();
    Ok(job.launcher().put(NAME, &[&secret.to_bytes(), &beacon, text.as_bytes(), &name].concat())?)
}

/// What two ranks must agree on.
fn terms(endpoint: &Endpoint, buffer_len: usize) -> String {
    let (provider, format) = (&endpoint.offer().provider, endpoint.offer().address_format);
    format!("provider {provider} (address format {format}) with buffers of {buffer_len} bytes")
}

impl Contact {
    pub fn look_up(job: &Job, endpoint: &Endpoint, rank: Peer, buffer_len: usize) -> Result<Contact, Fault> {
        let card = job.launcher().get(rank, NAME)?;
        let (secret, rest) = card.split_first_chunk().unwrap_or((&[0; 16], &[]));
        let (beacon, rest) = rest.split_first_chunk().unwrap_or((&[0; 16], &[]));
        let beacon = u128::from_le_bytes(*beacon);
        let mut parts = rest.splitn(3, |byte| *byte == 0);
        let [host, theirs, name] = [(); 3].map(|()| parts.next().unwrap_or_default());
        let (host, theirs) = (String::from_utf8_lossy(host).into_owned(), String::from_utf8_lossy(theirs));
        let ours = terms(endpoint, buffer_len);
        if theirs != ours {
            return Err(Fault::new(format!(
                "rank {rank} on {host} uses libfabric's {theirs}, and this rank its {ours}; \
                 give every rank the same WEFT_OFI_PROVIDER and WEFT_OFI_EAGER_LIMIT"
            )));
        }
        // SAFETY: the provider and the format are ours.
        let address = unsafe { endpoint.insert(name) }.ok_or_else(|| {
            Fault::new(format!(
                "libfabric refuses the address of rank {rank} on {host}; check WEFT_OFI_DEVICE"
            ))
        })?;
        Ok(Contact {
            rank,
            host,
            address,
            secret: Secret::from_bytes(*secret),
            numbered: 0,
            refused: None,
            beacon: Remote { peer: address, place: beacon as u64, key: (beacon >> 64) as u64 },
            quiet_ticks: 0,
            has_atomic: false,
            later_atomics: VecDeque::new(),
            slots_held: 0,
            order: Order::default(),
            was_greeted: false,
            has_greeted: false,
            said_goodbye: false,
            heard_goodbye: false,
        })
    }

    /// Otherwise this rank has only accessed its memory, and it may not know of this rank.
    pub fn exchanges_messages(&self) -> bool {
        self.was_greeted || self.has_greeted
    }
}

impl std::fmt::Display for Contact {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "rank {} on {}", self.rank, self.host)
    }
}
