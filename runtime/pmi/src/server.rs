//! The launcher's half, without any I/O. Each host has one server, which knows what its own ranks have put and what
//! they have asked for.

use std::collections::BTreeMap;

use crate::wire::{Entry, Message, to_hex};
use crate::{NameRequest, Result, SessionRequest, mapping};

/// The limits that Hydra and Slurm announce, which MPICH's client sizes its buffers by.
const LIMITS: &str = "kvsname_max=256 keylen_max=64 vallen_max=1024";
const LONGEST_MAPPING: usize = 900;
/// The most bytes of the universe or the mapping in one answer, which must fit the socket at once.
const LONGEST_PART: usize = 8 << 10;
/// The key of the universe. With its blank, no rank can put or get it.
const UNIVERSE: &str = "the universe";

/// What a server tells its ranks about their job.
pub struct Job<'a> {
    /// The job's name, which is one word.
    pub name: &'a str,
    pub universe_size: u32,
    /// The host of each rank, numbered from zero.
    pub hosts: &'a [u32],
}

/// What a rank's line asks of the launcher. Each string is an answer to send to that rank.
#[derive(Debug, PartialEq, Eq)]
pub enum Request {
    Init(String),
    /// The same program goes on after its finalize.
    Resume(String),
    Query(String),
    /// The answer needs the value of this key. Have the server [learn](Server::learn) it, and take the line again.
    Lookup(String),
    Session(SessionRequest),
    /// Once every rank has asked, keep the servers' new entries for lookups and answer [`Server::BARRIER_OVER`].
    Barrier,
    /// The answer must come from the one name service that all hosts share.
    Names(NameRequest),
    Finalize(String),
    /// The rank runs its exit handlers first. However it ends from now on, it has aborted with this code.
    WillAbort(i32),
    Abort(i32),
}

/// One host's key-value store, and the facts that its ranks ask for.
pub struct Server {
    name: String,
    universe_size: u32,
    mapping: String,
    /// What is known of each key since the last barrier: its value, or that it has none.
    values: BTreeMap<String, Option<String>>,
    /// What this host has brought to the barrier that it is in.
    brought: Vec<Entry>,
    /// What this host's ranks have put since the last barrier. A rank's keys start with its number, so they lie
    /// together.
    unshared: BTreeMap<String, String>,
    /// The greeting's field for the parents' port, if the job was spawned.
    parent: String,
    /// What this host adds to the universe, in hexadecimal.
    end_of_universe: String,
}

impl Server {
    pub const BARRIER_OVER: &str = "cmd=barrier_out rc=0\n";
    /// The barrier's answer on a host for whose sessions the launcher keeps memory.
    pub const BARRIER_OVER_WITH_MEMORY: &str = "cmd=barrier_out rc=0 host_memory=1\n";

    pub fn new(job: &Job) -> Server {
        Server {
            name: job.name.into(),
            universe_size: job.universe_size,
            mapping: mapping::format(job.hosts),
            values: BTreeMap::new(),
            brought: Vec::new(),
            unshared: BTreeMap::new(),
            parent: String::new(),
            end_of_universe: String::new(),
        }
    }

    /// Sets where the ranks find their parents, if they were spawned, and what follows the universe that
    /// they hand on when they spawn.
    pub fn with_spawn_info(self, parent_port: Option<&[u8]>, end_of_universe: &[u8]) -> Server {
        let parent = parent_port.map(|port| format!(" parent={}", to_hex(port))).unwrap_or_default();
        Server { parent, end_of_universe: to_hex(end_of_universe), ..self }
    }

    /// Returns the entry by which servers look up the universe. It is long, and few jobs need it.
    pub fn universe_entry(universe: &[u8]) -> Entry {
        (UNIVERSE.into(), to_hex(universe))
    }

    /// Whether one of Weft's ranks has put both keys, each of which then starts with its number.
    pub fn have_one_owner(one: &str, other: &str) -> bool {
        let owner = |key: &str| key.split_once('-')?.0.parse::<u32>().ok();
        owner(one).is_some_and(|rank| owner(other) == Some(rank))
    }

    /// Takes one line from a rank that runs the program numbered `app_number`.
    pub fn handle(&mut self, line: &[u8], app_number: u32) -> Result<Request> {
        let Server { name, universe_size, mapping, parent, .. } = &*self;
        let request = Message::parse(line)?;
        let answer = match request.command {
            "init" if request.field("pmi_version") == Some("1") => {
                let mapping = if mapping.len() <= LONGEST_PART { mapping } else { "" };
                return Ok(Request::Init(format!(
                    "cmd=response_to_init rc=0 pmi_version=1 pmi_subversion=1 kvsname={name} {LIMITS} \
                     appnum={app_number} size={universe_size} {}={mapping}{parent}\n",
                    mapping::KEY
                )));
            }
            "init" => "response_to_init rc=1 pmi_version=1 pmi_subversion=1".into(),
            "get_maxes" => format!("maxes rc=0 {LIMITS}"),
            "get_appnum" => format!("appnum rc=0 appnum={app_number}"),
            "get_universe_size" => format!("universe_size rc=0 size={universe_size}"),
            "get_my_kvsname" => format!("my_kvsname rc=0 kvsname={name}"),
            "get_universe" => {
                let from = request.required::<usize>("from")?.saturating_mul(2);
                let Some(start) = self.values.get(UNIVERSE) else {
                    return Ok(Request::Lookup(UNIVERSE.into()));
                };
                let digits = start.iter().chain([&self.end_of_universe]).flat_map(|part| part.chars());
                format!("universe rc=0 part={}", String::from_iter(digits.skip(from).take(2 * LONGEST_PART)))
            }
            "get_mapping" => {
                let rest = mapping.as_bytes().get(request.required::<usize>("from")?..).unwrap_or_default();
                format!("mapping rc=0 part={}", to_hex(&rest[..rest.len().min(LONGEST_PART)]))
            }
            "publish_name" | "lookup_name" | "unpublish_name" => {
                return NameRequest::parse(line).map(Request::Names);
            }
            "put" => {
                self.unshared.insert(request.required("key")?, request.required("value")?);
                "put_result rc=0".into()
            }
            "get" => {
                let key: String = request.required("key")?;
                match self.values.get(&key) {
                    _ if key == mapping::KEY && mapping.len() <= LONGEST_MAPPING => {
                        format!("get_result rc=0 value={mapping}")
                    }
                    Some(Some(value)) => format!("get_result rc=0 value={value}"),
                    Some(None) => "get_result rc=1 msg=key_not_found".into(),
                    None => return Ok(Request::Lookup(key)),
                }
            }
            "commit" => {
                let start = format!("{}-", request.required::<u32>("rank")?);
                // They stay for the next barrier too, since ranks in MPI_Init look nobody up.
                let own = self.unshared.range(start.clone()..).take_while(|(key, _)| key.starts_with(&start));
                let entries = own.map(|(key, value)| (key.clone(), value.clone())).collect();
                return Ok(Request::Session(SessionRequest::Commit {
                    round: request.required("round")?,
                    entries,
                }));
            }
            "find" => {
                let rank = request.required("rank")?;
                let round = request.required("round")?;
                return Ok(Request::Session(SessionRequest::Find { rank, round }));
            }
            "get_host_memory" => {
                let round = request.required("round")?;
                let may_create = request.required("create")?;
                return Ok(Request::Session(SessionRequest::HostMemory { round, may_create }));
            }
            "resume" => return Ok(Request::Resume("cmd=resume_result rc=0\n".into())),
            "barrier_in" => return Ok(Request::Barrier),
            "finalize" => return Ok(Request::Finalize("cmd=finalize_ack rc=0\n".into())),
            "will_abort" => return Ok(Request::WillAbort(request.required("exitcode")?)),
            "abort" => return Ok(Request::Abort(request.required("exitcode").unwrap_or(1))),
            other => format!("{other}_result rc=1 msg=not_supported"),
        };
        Ok(Request::Query(format!("cmd={answer}\n")))
    }

    /// Takes what this host's ranks have put since the last barrier.
    pub fn take_new_entries(&mut self) -> Vec<Entry> {
        self.brought = std::mem::take(&mut self.unshared).into_iter().collect();
        self.brought.clone()
    }

    /// Forgets what was looked up before the barrier, since any key may have been put again.
    pub fn end_barrier(&mut self) {
        self.values.clear();
        let brought = std::mem::take(&mut self.brought);
        self.publish(brought);
    }

    /// Makes entries that a rank has committed, on this host or another, visible to `get`.
    pub fn publish(&mut self, entries: Vec<Entry>) {
        self.values.extend(entries.into_iter().map(|(key, value)| (key, Some(value))));
    }

    /// Takes the answer to a [`Request::Lookup`]. It is as old as the last barrier, so it replaces nothing.
    pub fn learn(&mut self, key: String, entries: Vec<Entry>) {
        for (key, value) in entries.into_iter().map(|(key, value)| (key, Some(value))).chain([(key, None)]) {
            self.values.entry(key).or_insert(value);
        }
    }
}
