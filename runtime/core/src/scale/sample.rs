//! One real rank of a job of 1,024 hosts of 128, among played ones.
//!
//! The real rank runs the library's own code, over a transport that counts connections. Whenever it waits for a message
//! of a collective, the rank that it waits for sends one of the right length. So the played ranks need no algorithms.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::rc::Rc;

use weft_protocol::{Envelope, PlayedRanks, ProgressEngine};
use weft_simulator::{Connections, Heap, until};
use weft_transport::{
    Access, Atomics, Fault, Inbox, Limits, Links, OneSided, Peer, Region, RemoteKey, Transport, Wake,
};

use crate::comm::Comm;
use crate::errhandler::{Action, Errhandler};
use crate::{Completion, Engine};

pub const RANKS_A_HOST: u32 = 128;
pub const RANKS: u32 = 1024 * RANKS_A_HOST;
/// The longest message on the wire, which is about that of verbs.
const LONGEST: usize = 8 << 10;
/// The most messages that one poll delivers.
const BURST: usize = 64;
/// A rank that hears nothing for this many turns never will.
const MOST_IDLE_TURNS: u32 = 100_000;

/// A message that the real rank waits for.
pub struct Awaited<'a> {
    pub len: usize,
    /// The real rank's own latest message of this call and length, if that was short.
    pub echo: Option<&'a [u8]>,
}

/// Gives the payload of a played rank's message.
type Script = Box<dyn Fn(Awaited) -> Vec<u8>>;

/// The script of ranks that say what the real one does, or else send zeros.
pub fn alike(awaited: Awaited) -> Vec<u8> {
    awaited.echo.map_or_else(|| vec![0; awaited.len], Vec::from)
}

/// All that is not the real rank. None of its memory is counted.
pub struct Others {
    pub ranks: PlayedRanks,
    pub connections: Connections,
    script: Script,
    /// Without prompts they send only what they are told to.
    pub is_prompted: bool,
    /// The messages that the script has given.
    pub scripted: Vec<(Envelope, Vec<u8>)>,
    echoes: HashMap<(u64, i32, usize), Vec<u8>>,
    host: u32,
    /// The real rank's turns since a message last came or went.
    idle_turns: u32,
}

impl Others {
    fn note_use(&mut self, peer: Peer) {
        self.idle_turns = 0;
        if peer / RANKS_A_HOST != self.host {
            self.connections.note_use(peer);
        }
    }

    /// Sends what the real rank waits for, once all that went before has come to rest.
    fn prompt(&mut self, engine: &Engine) {
        self.idle_turns += 1;
        assert!(
            self.idle_turns < MOST_IDLE_TURNS,
            "rank {} waits for what no played rank sends",
            engine.rank
        );
        if !(self.is_prompted && self.ranks.is_wire_empty()) {
            return;
        }
        for (envelope, len) in engine.messaging.borrow().awaited_by_collectives() {
            let echo = self.echoes.get(&(envelope.context, envelope.tag, len)).map(Vec::as_slice);
            let payload = (self.script)(Awaited { len, echo });
            self.scripted.push((envelope, payload.clone()));
            self.ranks.send(envelope.source, envelope, payload);
        }
    }
}

#[derive(Clone, Default)]
struct Stage(Rc<OnceCell<RefCell<Others>>>);

impl Stage {
    fn with<T>(&self, work: impl FnOnce(&mut Others) -> T) -> T {
        Heap::ignoring(|| work(&mut self.0.get().expect("it is set before any message").borrow_mut()))
    }
}

/// The real rank's transport. Its device finishes each access at the next poll, and every word there is zero.
#[derive(Default)]
struct Port {
    stage: Stage,
    reserved: Vec<u8>,
    leases: u64,
    accesses: VecDeque<u64>,
}

impl Transport for Port {
    fn name(&self) -> &'static str {
        "played"
    }

    fn limits(&self) -> Limits {
        Limits { eager: LONGEST, fragment: LONGEST, read_from: usize::MAX }
    }

    fn reserve(&mut self, _: Peer, len: usize) -> Option<&mut [u8]> {
        self.reserved.resize(len, 0);
        Some(&mut self.reserved)
    }

    fn commit(&mut self, to: Peer) {
        self.stage.with(|others| {
            others.note_use(to);
            if let Some((Envelope { context, tag, .. }, payload)) = others.ranks.take(to, &self.reserved) {
                others.echoes.insert((context, tag, payload.len()), payload.into());
            }
        });
    }

    fn poll(&mut self, inbox: &mut dyn Inbox) -> Result<(), Fault> {
        self.accesses.drain(..).for_each(|token| inbox.access_finished(token, 0));
        for _ in 0..BURST {
            let Some((from, message)) = self.stage.with(|others| others.ranks.next_message()) else { break };
            self.stage.with(|others| others.note_use(from));
            inbox.message(from, &message);
            Heap::ignoring(|| drop(message));
        }
        Ok(())
    }

    fn one_sided(&mut self) -> Option<&mut dyn OneSided> {
        Some(self)
    }

    fn arm(&mut self) -> Wake<'_> {
        Wake::Now
    }
}

impl OneSided for Port {
    fn atomics(&self) -> Atomics {
        Atomics::AmongThemselves
    }

    fn share(&mut self, memory: Region) -> Option<RemoteKey> {
        self.leases += 1;
        Some([memory.start() as u64, 0, self.leases])
    }

    fn unshare(&mut self, _: RemoteKey) {}

    /// A device needs a connection within the host too.
    fn start(&mut self, peer: Peer, _: RemoteKey, _: usize, _: Access, token: u64) {
        self.stage.with(|others| others.connections.note_use(peer));
        self.accesses.push_back(token);
    }
}

pub struct Sample {
    pub world: Rc<Comm>,
    stage: Stage,
    is_over: Rc<Cell<bool>>,
}

impl Sample {
    /// Starts this rank, and counts the thread's heap from before that.
    pub fn start(rank: Peer) -> Sample {
        Heap::restart();
        Sample::new(rank)
    }

    pub fn new(rank: Peer) -> Sample {
        let stage = Stage::default();
        let port = Box::new(Port { stage: stage.clone(), ..Port::default() });
        let progress = ProgressEngine::new(Links::over(rank, RANKS, port)).unwrap();
        Heap::ignoring(|| {
            let others = Others {
                ranks: PlayedRanks::around(&progress, LONGEST),
                connections: Connections::new(usize::MAX),
                script: Box::new(alike),
                is_prompted: true,
                scripted: Vec::new(),
                echoes: HashMap::new(),
                host: rank / RANKS_A_HOST,
                idle_turns: 0,
            };
            stage.0.get_or_init(|| others.into());
        });
        let engine = Engine::over(progress, Box::new(|peer| peer / RANKS_A_HOST), 1 << 40).unwrap();
        let world = Comm::world(&engine, Rc::new(Errhandler::new(Action::Return)));
        let is_over = Rc::default();
        engine.spawn(prompter(engine.clone(), stage.clone(), Rc::clone(&is_over)));
        Sample { world, stage, is_over }
    }

    pub fn others<T>(&self, work: impl FnOnce(&mut Others) -> T) -> T {
        self.stage.with(work)
    }

    /// Has the played ranks follow this script from now on.
    pub fn follow(&self, script: impl Fn(Awaited) -> Vec<u8> + 'static) {
        self.others(|others| others.script = Box::new(script));
    }

    /// Makes progress until nothing is on its way.
    pub fn settle(&self) {
        while !self.others(|others| others.ranks.is_wire_empty()) {
            self.world.engine.progress();
        }
    }
}

/// Prompts the played ranks at every turn of the real one, so that its blocking calls end too.
async fn prompter(engine: Rc<Engine>, stage: Stage, is_over: Rc<Cell<bool>>) -> Completion {
    until(|| {
        stage.with(|others| others.prompt(&engine));
        is_over.get()
    })
    .await;
    Completion::EMPTY
}

impl Drop for Sample {
    /// The prompter holds the engine until it ends.
    fn drop(&mut self) {
        self.is_over.set(true);
        if !std::thread::panicking() {
            self.world.engine.progress();
        }
    }
}
