//! The ranks tell each other their sizes, those of each host map one piece of memory, and then all agree on the means
//! of access that every one of them has.

use std::cell::RefCell;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::rc::Rc;

use weft_transport::{Atomics, Fault, Handover, Neighbour, Place, RemoteKey};

use super::{Arbiter, Area, Directory, Member, Reach, gpu, mapping, share, unshare, withdraw};
use crate::comm::Comm;
use crate::window::host::{HEADER, Host};
use crate::window::place::Chunk;
use crate::window::service::Exposed;
use crate::window::tray::TRAY;
use crate::{Result, Span};

const PAGE: usize = 4096;

/// What a rank brings.
pub enum Memory {
    /// The program's own, with its address.
    Given(usize, Span),
    Allocated(usize),
    /// Allocated so that every member can load and store it.
    Shared(usize),
    Dynamic,
}

/// What each rank says first.
struct Wish {
    name: u64,
    size: usize,
    unit: isize,
    is_contiguous: bool,
    place: Place,
}

/// What each rank says once it has its memory.
struct Card {
    is_ready: bool,
    base: usize,
    is_on_gpu: bool,
    /// Whether its data is in the host's memory, and it can get at its neighbours'.
    uses_kernel: bool,
    /// A hash of its network's name, or zero if the device cannot serve this area.
    network: u64,
    atomics: Atomics,
    header_key: RemoteKey,
    data_key: RemoteKey,
}

pub(super) fn gather<const N: usize, T>(comm: &Comm, mine: [u64; N], read: impl Fn([u64; N]) -> T) -> Vec<T> {
    let words = comm.engine.block_on(comm.team(&comm.next_call()).gather_lists(&mine));
    words.as_chunks().0.iter().copied().map(read).collect()
}

impl Wish {
    fn gather(comm: &Comm, memory: &Memory, unit: isize, is_contiguous: bool) -> Vec<Wish> {
        let size = match *memory {
            Memory::Given(_, ref span) => span.len(),
            Memory::Allocated(size) | Memory::Shared(size) => size,
            Memory::Dynamic => 0,
        };
        let [a, b, c, d] = Place::here().words();
        let mine = [comm.engine.fresh_name(), size as u64, unit as u64, is_contiguous.into(), a, b, c, d];
        gather(comm, mine, |[name, size, unit, is_contiguous, place @ ..]| Wish {
            place: Place::from_words(place),
            name,
            size: size as usize,
            unit: unit as isize,
            is_contiguous: is_contiguous != 0,
        })
    }
}

impl Card {
    const UNREADY: Card = Card {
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
        let Card {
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

    fn of([is_ready, base, is_on_gpu, uses_kernel, network, atomics, a, b, c, d, e, f]: [u64; 12]) -> Card {
        let kinds = [Atomics::AmongThemselves, Atomics::Coherent];
        Card {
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
    fn offer_device(&mut self, comm: &Comm, header: &Span, data: &Span) -> Vec<RemoteKey> {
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

/// Where each neighbour's data begins in the host's memory, and the length of it all.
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

/// The fault is the handover's.
fn gather_cards(comm: &Comm, mine: &Card, handover: Option<Handover>) -> (Vec<Card>, Option<Fault>) {
    let (words, fault) = mapping::gather_serving(comm, &mine.words(), handover);
    (words.as_chunks().0.iter().copied().map(Card::of).collect(), fault)
}

/// The ranks that this one shares memory with, itself included.
fn neighbours(comm: &Comm, memory: &Memory) -> Vec<u32> {
    let messaging = comm.engine.messaging.borrow();
    let is_near = |rank: &u32| {
        matches!(memory, Memory::Shared(_))
            || *rank == comm.rank
            || messaging.links.is_neighbour(comm.group.peer(*rank))
    };
    (0..comm.size()).filter(is_near).collect()
}

impl Area {
    /// Collective, and it fails on all ranks or none. Nothing else uses `comm`'s point-to-point tags.
    /// With `is_contiguous`, each rank's allocated memory follows its neighbour's at once.
    pub fn new(comm: Rc<Comm>, memory: &Memory, unit: isize, is_contiguous: bool) -> Result<Area> {
        let engine = &comm.engine;
        let (wishes, neighbours) =
            (Wish::gather(&comm, memory, unit, is_contiguous), neighbours(&comm, memory));
        let (name, me) = (wishes[0].name, neighbours.partition_point(|rank| *rank < comm.rank));
        let is_allocated = matches!(memory, Memory::Allocated(_) | Memory::Shared(_));
        let is_dynamic = matches!(memory, Memory::Dynamic);
        let sizes =
            neighbours.iter().map(|rank| if is_allocated { wishes[*rank as usize].size } else { TRAY });
        let (starts, len) = lay_out(sizes, wishes.iter().any(|wish| wish.is_contiguous));

        let (host, handover) = match mapping::map(&comm, &neighbours, len, |rank| wishes[rank as usize].place)
        {
            Ok((mapping, handover)) => (Host::new(mapping, me, neighbours.len()), handover),
            Err(fault) => {
                gather_cards(&comm, &Card::UNREADY, None);
                return Err(mapping::refusal(&comm, Some(fault)));
            }
        };
        let allocated = |host: &Host, neighbour: usize| {
            let start = starts[neighbour];
            host.memory.slice(start..start + wishes[neighbours[neighbour] as usize].size)
        };
        let (base, data) = match memory {
            Memory::Given(base, span) => {
                span.expect_unseen_writes();
                (*base, span.clone())
            }
            Memory::Dynamic => (0, Span::EMPTY),
            _ => (allocated(&host, me).address().unwrap_or_default(), allocated(&host, me)),
        };
        let is_in_host = data.address().is_some();
        let process = |rank: &u32| engine.messaging.borrow().links.neighbour(comm.group.peer(*rank));
        let processes: Vec<Option<Neighbour>> =
            neighbours.iter().map(|rank| (!is_allocated).then(|| process(rank)).flatten()).collect();
        let uses_kernel = is_in_host && processes.iter().flatten().count() == neighbours.len() - 1;
        let mut mine =
            Card { is_ready: true, base, is_on_gpu: data.is_on_device(), uses_kernel, ..Card::UNREADY };
        let is_spread = neighbours.len() < wishes.len();
        let mut shared =
            if is_spread { mine.offer_device(&comm, &host.header(me), &data) } else { Vec::new() };

        // Requests may come as soon as any other rank has all the cards.
        let chunk = (!data.is_empty()).then(|| Chunk { start: base, len: data.len(), handle: data.clone() });
        let exposed = Rc::new(Exposed { chunks: RefCell::new(chunk.into_iter().collect()), host });
        engine.messaging.borrow_mut().windows().exposed.insert(name, exposed.clone());
        let (cards, fault) = gather_cards(&comm, &mine, handover);
        if cards.iter().any(|card| !card.is_ready) {
            withdraw(engine, name, shared);
            return Err(mapping::refusal(&comm, fault));
        }

        let on_gpus = match cards.iter().any(|card| card.is_on_gpu) {
            true => gpu::map_neighbours(&comm, &neighbours, &data, |rank| wishes[rank as usize].size),
            false => Vec::new(),
        };
        let atomics = cards.iter().map(|card| card.atomics).min().unwrap_or(Atomics::None);
        let uses_device = cards.iter().all(|card| card.network != 0 && card.network == mine.network)
            && (atomics != Atomics::None || !is_dynamic);
        if !uses_device {
            shared.drain(..).for_each(|key| unshare(engine, key));
        }
        let uses_kernel = neighbours.iter().all(|rank| cards[*rank as usize].uses_kernel);
        let arbiter = match atomics {
            Atomics::AmongThemselves | Atomics::Coherent if uses_device => {
                Arbiter::Device { is_coherent: atomics == Atomics::Coherent }
            }
            _ if uses_kernel && neighbours.len() > 1 => Arbiter::HostLock,
            _ => Arbiter::Processors,
        };
        let members = (0..).zip(wishes.iter().zip(&cards)).map(|(rank, (wish, card))| {
            let neighbour = neighbours.binary_search(&rank).ok();
            let reach = match (neighbour, neighbour.and_then(|it| processes[it]).filter(|_| uses_kernel)) {
                (Some(neighbour), _) if is_allocated => Reach::Mapped(allocated(&exposed.host, neighbour)),
                (Some(neighbour), _) if !on_gpus.is_empty() => Reach::Mapped(on_gpus[neighbour].clone()),
                _ if rank == comm.rank && is_in_host && !is_dynamic => Reach::Mapped(data.clone()),
                (_, Some(process)) => Reach::Kernel(process),
                _ if uses_device => Reach::Device,
                _ => Reach::Messages,
            };
            Member {
                peer: comm.group.peer(rank),
                base: card.base,
                size: wish.size,
                unit: wish.unit,
                reach,
                neighbour,
                header_key: card.header_key,
                data_key: card.data_key,
                batches: Default::default(),
                goes_by_words: Default::default(),
                was_away: Default::default(),
                is_closed: Default::default(),
                listing: Default::default(),
            }
        });
        let members: Box<[Member]> = members.collect();
        let sends_requests = |member: &Member| match member.reach {
            Reach::Messages => member.peer != engine.rank,
            Reach::Device => atomics == Atomics::None,
            _ => false,
        };
        Ok(Area {
            needs_helper: members.iter().any(sends_requests).into(),
            members,
            name,
            arbiter,
            exposed,
            directory: is_dynamic.then(|| Directory::new(uses_device).into()),
            shared: shared.into(),
            refused: Rc::default(),
            comm: comm.clone(),
        })
    }
}
