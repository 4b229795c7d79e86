//! What the ranks of a new area tell each other.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use weft_job::Place;
use weft_transport::{Atomics, Fault, Handover, RemoteKey};

use super::{Memory, mapping, share};
use crate::Span;
use crate::comm::Comm;

/// What each rank says first.
pub struct Proposal {
    pub name: u64,
    pub size: usize,
    pub unit: isize,
    pub is_contiguous: bool,
    pub place: Place,
}

/// What each rank says once it has its memory.
pub struct Descriptor {
    pub is_ready: bool,
    pub base: usize,
    pub is_on_gpu: bool,
    /// Whether its data is in the host's memory, and it can get at its neighbours'.
    pub uses_kernel: bool,
    /// A hash of its network's name, or zero if the device cannot serve this area.
    pub network: u64,
    pub atomics: Atomics,
    pub header_key: RemoteKey,
    pub data_key: RemoteKey,
}

/// Gathers some words from every rank, and gives each rank's to `read`.
pub fn gather<const N: usize, T>(comm: &Comm, mine: [u64; N], read: impl Fn([u64; N]) -> T) -> Vec<T> {
    let words = comm.engine.block_on(comm.team(&comm.next_call()).gather_lists(&mine));
    words.as_chunks().0.iter().copied().map(read).collect()
}

impl Proposal {
    pub fn gather(comm: &Comm, memory: &Memory, unit: isize, is_contiguous: bool) -> Vec<Proposal> {
        let size = match *memory {
            Memory::Given(_, ref span) => span.len(),
            Memory::Allocated(size) | Memory::Shared(size) => size,
            Memory::Dynamic => 0,
        };
        let [a, b, c, d] = Place::here().words();
        let mine = [comm.engine.fresh_name(), size as u64, unit as u64, is_contiguous.into(), a, b, c, d];
        gather(comm, mine, |[name, size, unit, is_contiguous, place @ ..]| Proposal {
            place: Place::from_words(place),
            name,
            size: size as usize,
            unit: unit as isize,
            is_contiguous: is_contiguous != 0,
        })
    }
}

impl Descriptor {
    pub const UNREADY: Descriptor = Descriptor {
        is_ready: false,
        base: 0,
        is_on_gpu: false,
        uses_kernel: false,
        network: 0,
        atomics: Atomics::None,
        header_key: [0; 3],
        data_key: [0; 3],
    };

    fn words(&self) -> [u64; 12] {
        let Descriptor {
            is_ready,
            base,
            is_on_gpu,
            uses_kernel,
            network,
            atomics,
            header_key: [a, b, c],
            data_key: [d, e, f],
        } = *self;
        [
            is_ready.into(),
            base as u64,
            is_on_gpu.into(),
            uses_kernel.into(),
            network,
            atomics as u64,
            a,
            b,
            c,
            d,
            e,
            f,
        ]
    }

    fn of(
        [is_ready, base, is_on_gpu, uses_kernel, network, atomics, a, b, c, d, e, f]: [u64; 12],
    ) -> Descriptor {
        let kinds = [Atomics::AmongThemselves, Atomics::Coherent];
        Descriptor {
            is_ready: is_ready != 0,
            base: base as usize,
            is_on_gpu: is_on_gpu != 0,
            uses_kernel: uses_kernel != 0,
            network,
            atomics: kinds.into_iter().find(|kind| *kind as u64 == atomics).unwrap_or(Atomics::None),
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

/// Gathers every rank's descriptor, and returns with them any fault of the handover.
pub fn gather_descriptors(
    comm: &Comm,
    mine: &Descriptor,
    handover: Option<Handover>,
) -> (Vec<Descriptor>, Option<Fault>) {
    let (words, fault) = mapping::gather_serving(comm, &mine.words(), handover);
    (words.as_chunks().0.iter().copied().map(Descriptor::of).collect(), fault)
}
