//! What the ranks of a new area tell each other.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use weft_job::Place;
use weft_transport::{Atomics, Fault, Handover, RemoteKey};

use super::site::Site;
use super::{Memory, mapping, share};
use crate::Span;
use crate::comm::Comm;
use crate::op::Builtin;

/// What each rank first tells its neighbours.
pub struct Proposal {
    pub size: usize,
    pub is_contiguous: bool,
    pub place: Place,
}

/// What each rank says once it has its memory.
pub struct Descriptor {
    pub is_ready: bool,
    pub is_on_gpu: bool,
    /// Whether its data is in the host's memory, and it can get at its neighbours'.
    pub uses_kernel: bool,
    /// Whether it shares memory with all the area's ranks on its host.
    pub has_whole_host: bool,
    pub atomics: Atomics,
    pub base: usize,
    pub size: usize,
    pub unit: isize,
    /// A hash of its network's name, or zero if the device cannot serve this area.
    pub network: u64,
    pub header_key: RemoteKey,
    pub data_key: RemoteKey,
}

/// The bits that any rank's descriptor has, and those that all have.
pub struct Summary {
    pub any: Descriptor,
    pub all: Descriptor,
}

impl Proposal {
    pub fn gather(comm: &Comm, site: &Site, memory: &Memory, is_contiguous: bool) -> Vec<Proposal> {
        let size = match *memory {
            Memory::Given(_, ref span) => span.len(),
            Memory::Allocated(size) | Memory::Shared(size) => size,
            Memory::Dynamic => 0,
        };
        let [a, b, c, d] = Place::here().words();
        site.gather(
            comm,
            [size as u64, is_contiguous.into(), a, b, c, d],
            |[size, is_contiguous, place @ ..]| Proposal {
                size: size as usize,
                is_contiguous: is_contiguous != 0,
                place: Place::from_words(place),
            },
        )
    }
}

impl Descriptor {
    pub const WORDS: usize = 11;

    pub fn unready() -> Descriptor {
        Descriptor::of([0; Descriptor::WORDS])
    }

    /// Atomics of a stronger kind have the bit of the weaker too, so the bits that all ranks have give the weakest.
    pub fn words(&self) -> [u64; Descriptor::WORDS] {
        let Descriptor { atomics, header_key: [a, b, c], data_key: [d, e, f], .. } = *self;
        let flags = [
            self.is_ready,
            self.is_on_gpu,
            self.uses_kernel,
            self.has_whole_host,
            atomics >= Atomics::AmongThemselves,
            atomics >= Atomics::Coherent,
        ];
        let flags = flags.into_iter().zip(0..).map(|(flag, bit)| u64::from(flag) << bit).sum();
        [flags, self.base as u64, self.size as u64, self.unit as u64, self.network, a, b, c, d, e, f]
    }

    pub fn of([flags, base, size, unit, network, a, b, c, d, e, f]: [u64; Descriptor::WORDS]) -> Descriptor {
        let [is_ready, is_on_gpu, uses_kernel, has_whole_host, has_atomics, is_coherent] =
            std::array::from_fn(|bit| flags >> bit & 1 != 0);
        Descriptor {
            is_ready,
            is_on_gpu,
            uses_kernel,
            has_whole_host,
            atomics: match (has_atomics, is_coherent) {
                (false, _) => Atomics::None,
                (true, false) => Atomics::AmongThemselves,
                (true, true) => Atomics::Coherent,
            },
            base: base as usize,
            size: size as usize,
            unit: unit as isize,
            network,
            header_key: [a, b, c],
            data_key: [d, e, f],
        }
    }

    /// Opens this rank's memory to the device, if it can, and returns the keys to take back.
    pub fn open_to_device(&mut self, comm: &Comm, header: &Span, data: &Span) -> Vec<RemoteKey> {
        let engine = &comm.engine;
        let device = engine.messaging.borrow_mut().links.one_sided().map(|(name, it)| (name, it.atomics()));
        let Some((network, atomics)) = device.filter(|_| !comm.spans_worlds()) else {
            return Vec::new();
        };
        let keys = [header, data].map(|memory| share(engine, memory));
        if let (Some(header_key), Some(data_key)) = (keys[0], keys[1].or(data.is_empty().then_some([0; 3]))) {
            (self.header_key, self.data_key, self.atomics) = (header_key, data_key, atomics);
            self.network = BuildHasherDefault::<DefaultHasher>::default().hash_one(network) | 1;
        }
        keys.into_iter().flatten().collect()
    }
}

/// Gathers the neighbours' descriptors, and sums up everyone's. Returns with them any fault of the handover.
pub fn gather_descriptors(
    comm: &Comm,
    site: &Site,
    mine: &Descriptor,
    handover: Option<Handover>,
) -> (Vec<Descriptor>, Summary, Option<Fault>) {
    let (words, fault) = mapping::gather_serving(comm, site, &mine.words(), handover);
    let (words, _) = words.as_chunks::<{ Descriptor::WORDS }>();
    // The bits that all have are those that nobody lacks, so one operation finds both.
    let mut bits = vec![0; 2 * Descriptor::WORDS];
    for words in words {
        let had_and_lacked = words.iter().copied().chain(words.map(|word| !word));
        bits.iter_mut().zip(had_and_lacked).for_each(|(bits, word)| *bits |= word);
    }
    if site.spans_hosts {
        bits = mapping::reduce_words(comm, Builtin::BitOr, &bits);
    }
    let any = Descriptor::of(std::array::from_fn(|word| bits[word]));
    let all = Descriptor::of(std::array::from_fn(|word| !bits[Descriptor::WORDS + word]));
    (words.iter().copied().map(Descriptor::of).collect(), Summary { any, all }, fault)
}

/// Returns what ranks add to a summary if their addresses and keys differ in every bit, and nothing else does.
#[cfg(test)]
pub fn bits_of_scattered_ranks() -> Vec<u64> {
    let key = [u64::MAX; 3];
    Descriptor { base: usize::MAX, header_key: key, data_key: key, ..Descriptor::unready() }.words().repeat(2)
}
