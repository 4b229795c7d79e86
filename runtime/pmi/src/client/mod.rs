//! The rank's half of the process-manager interface, whichever protocol its launcher speaks.

mod exchange;

use std::any::Any;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs;
use std::os::fd::BorrowedFd;

use exchange::Barrier;
use rustix::fs::{FileType, fstat};

use crate::backend::{Backend, World};
use crate::checkpoint::Line;
use crate::environment::{Launcher, find_launcher};
use crate::wire::malformed;
use crate::{Error, NameAnswer, NameRequest, NameTable, Place, Result, mapping, place, pmi1};

impl dyn Backend {
    /// Returns the PMI-1 connection, if that is the protocol, for the requests that PMIx lacks.
    fn as_pmi1(&mut self) -> Option<&mut pmi1::Connection> {
        (self as &mut dyn Any).downcast_mut()
    }
}

/// A rank's connection to whatever started it.
pub struct Client {
    world: World,
    /// The protocol in use. It is `None` in a world of one that has no launcher.
    backend: Option<Box<dyn Backend>>,
    own_values: BTreeMap<String, Vec<u8>>,
    /// The name service, for when the launcher keeps none.
    own_names: NameTable,
    /// How often the client has resumed. Keys differ each time, since none may be put twice.
    round: u32,
    barrier: Barrier,
    process: u32,
    finalized: bool,
    /// What runs before an abort, to save what the program has written.
    pub before_abort: fn(),
}

impl Client {
    /// Joins the job. A process with no launcher, and a child of a rank, is a world of one.
    pub fn connect() -> Result<Client> {
        match find_launcher()? {
            Launcher::None => Ok(Client::alone()),
            Launcher::Pmi1 { socket, rank, size } => {
                print_by_lines();
                Client::over_socket(socket, rank, size)
            }
            Launcher::Pmix(session, world) => {
                print_by_lines();
                Client::new(Some(session), world)
            }
        }
    }

    /// Makes a world of one that has no launcher, whatever the environment says.
    pub fn alone() -> Client {
        let world = World {
            name: String::new(),
            parent_port: None,
            rank: 0,
            size: 1,
            app_number: None,
            universe_size: 1,
            hosts: vec![0],
        };
        Client::new(None, world).expect("a world whose hosts are known asks the launcher nothing")
    }

    /// Speaks PMI-1 on a given socket, whatever the environment says.
    pub fn over_socket(socket: BorrowedFd<'static>, rank: u32, size: u32) -> Result<Client> {
        let (connection, world) = pmi1::Connection::open(socket, rank, size)?;
        Client::new(Some(Box::new(connection)), world)
    }

    fn new(backend: Option<Box<dyn Backend>>, world: World) -> Result<Client> {
        let process = std::process::id();
        let mut client = Client {
            world,
            backend,
            own_values: BTreeMap::new(),
            own_names: NameTable::default(),
            round: 0,
            barrier: Barrier::Ahead,
            process,
            finalized: false,
            before_abort: || (),
        };
        if client.world.hosts.is_empty() {
            client.world.hosts = client.compare_hosts()?;
            client.barrier = Barrier::Ahead;
        }
        Ok(client)
    }

    /// Numbers the hosts where the launcher does not. Ranks share one when they have the same name and kernel, and can
    /// connect to each other to share memory. Only rank 0 looks the others up.
    fn compare_hosts(&mut self) -> Result<Vec<u32>> {
        const KEY: &str = "pmi-host";
        const ALL_KEY: &str = "pmi-hosts";
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        let name = format!("{:?}{boot}", rustix::system::uname().nodename());
        self.put(KEY, &Place::here().encode(name.as_bytes()))?;
        self.barrier()?;
        if self.rank() == 0 {
            let all = (0..self.size()).map(|rank| self.get(rank, KEY)).collect::<Result<Vec<_>>>()?;
            let places = all.iter().map(|bytes| Place::decode(bytes).unwrap_or((Place::default(), bytes)));
            self.put(ALL_KEY, mapping::format(&place::number_hosts(places)).as_bytes())?;
        }
        self.barrier()?;
        let text = self.get(0, ALL_KEY)?;
        mapping::parse(&String::from_utf8_lossy(&text), self.size()).ok_or_else(|| malformed(&text))
    }

    pub fn rank(&self) -> u32 {
        self.world.rank
    }

    pub fn size(&self) -> u32 {
        self.world.size
    }

    /// Returns which of the launcher's programs this rank runs.
    pub fn app_number(&self) -> Option<u32> {
        self.world.app_number
    }

    /// Returns how many processes the launcher has room for, and never less than [`Client::size`]. With no launcher, it
    /// is the number of processors.
    pub fn universe_size(&self) -> u32 {
        match self.backend {
            Some(_) => self.world.universe_size.max(self.size()),
            None => std::thread::available_parallelism().map_or(1, |count| count.get() as u32),
        }
    }

    /// Returns what the launcher calls this job. It is empty when there is no launcher.
    pub fn job_name(&self) -> &str {
        &self.world.name
    }

    /// Returns where the parents of a spawned job wait for it.
    pub fn parent_port(&self) -> Option<&[u8]> {
        self.world.parent_port.as_deref()
    }

    /// Fetches what Weft's launcher hands on to the jobs that this one spawns. Any other hands on nothing.
    pub fn universe(&mut self) -> Result<Vec<u8>> {
        self.backend()?
            .and_then(|backend| backend.as_pmi1())
            .map_or(Ok(Vec::new()), |it| it.fetch_in_parts("universe"))
    }

    /// Takes the rank's checkpoint line, so call it once. Only Weft's launcher gives one, to a job with a folder for
    /// checkpoints.
    pub fn take_checkpoint_line(&mut self) -> Option<Line> {
        self.backend.as_mut()?.as_pmi1().filter(|it| it.is_to_weft).and_then(|_| Line::inherited())
    }

    /// Whether the ranks need a name service of their own. PMIx's is optional, and Slurm's server refuses it.
    pub fn needs_name_server(&mut self) -> bool {
        self.size() > 1 && self.backend.as_mut().is_some_and(|backend| backend.as_pmi1().is_none())
    }

    /// Asks the launcher's name service or, where there is none to ask, this process's own.
    pub fn ask_names(&mut self, request: &NameRequest) -> Result<NameAnswer> {
        let connection = self.backend.as_mut().and_then(|backend| backend.as_pmi1());
        // Weft's launcher goes on answering, for the worlds that this rank has spawned.
        match connection.filter(|connection| connection.is_to_weft || !self.finalized) {
            Some(connection) => connection.ask_names(request),
            None => Ok(self.own_names.answer(request)),
        }
    }

    /// Returns the host of a rank, which must be below the size. Hosts are numbered from zero, in the order of their
    /// lowest ranks.
    pub fn host_of(&self, rank: u32) -> u32 {
        self.world.hosts[rank as usize]
    }

    /// Returns this host's ranks in ascending order, this one among them. It takes a pass over the whole job.
    pub fn ranks_on_this_host(&self) -> Vec<u32> {
        let here = self.host_of(self.rank());
        (0..self.size()).filter(|&rank| self.host_of(rank) == here).collect()
    }

    /// Returns a descriptor that hangs up when the launcher dies. Poll it, but never read it.
    pub fn lifeline(&self) -> Option<BorrowedFd<'_>> {
        self.backend.as_ref().filter(|_| !self.finalized)?.lifeline()
    }

    /// Ends the whole job with [`abort_status`].
    pub fn abort(&mut self, code: i32) -> ! {
        let status = abort_status(code).into();
        if let Some(connection) = self.backend().ok().flatten().and_then(|backend| backend.as_pmi1()) {
            connection.foretell_abort(status);
        }
        (self.before_abort)();
        if let Ok(Some(backend)) = self.backend() {
            backend.abort(status);
        }
        // SAFETY: it has no preconditions.
        unsafe { libc::_exit(status) }
    }

    /// Tells the launcher that this rank may now exit. It does nothing a second time, or in a fork of the rank.
    pub fn finalize(&mut self) -> Result<()> {
        let result = self.backend().ok().flatten().map_or(Ok(()), |backend| backend.finalize());
        self.finalized = true;
        result
    }

    /// Whether [`Client::resume`] can follow [`Client::finalize`]. Other launchers let a process join only once.
    pub fn can_resume(&mut self) -> bool {
        self.backend.is_none() || self.is_under_weft()
    }

    pub fn is_under_weft(&mut self) -> bool {
        self.backend.as_mut().and_then(|backend| backend.as_pmi1()).is_some_and(|it| it.is_to_weft)
    }

    /// Returns a name that only this round of this job has on this host.
    pub fn local_name(&self) -> String {
        // A PMIx launcher may give several jobs one name, but not one server.
        let is_server = |name: &std::ffi::OsStr| name.as_encoded_bytes().starts_with(b"PMIX_SERVER_URI");
        let server = std::env::vars_os().filter(|(name, _)| is_server(name)).min();
        format!("{} {} {} {server:?}", self.world.name, self.host_of(self.rank()), self.round)
    }

    /// Starts afresh with no keys. If this rank had finalized, the launcher is told that it has to again.
    pub fn resume(&mut self) -> Result<()> {
        self.round += 1;
        self.barrier = Barrier::Ahead;
        if !std::mem::take(&mut self.finalized) {
            return Ok(());
        }
        self.backend()?.and_then(|backend| backend.as_pmi1()).map_or(Ok(()), pmi1::Connection::resume)
    }

    fn word(&self, key: &str) -> String {
        match self.round {
            0 => short_word(key).into(),
            round => short_word(&format!("{key}.{round}")).into(),
        }
    }

    fn backend(&mut self) -> Result<Option<&mut Box<dyn Backend>>> {
        match &mut self.backend {
            Some(_) if self.finalized => Err(Error::Finalized),
            Some(_) if self.process != std::process::id() => Err(Error::Forked),
            backend => Ok(backend.as_mut()),
        }
    }
}

/// Sets the buffering of C's standard output. C would hold back 4 KiB of what goes to a launcher's pipe, and lose it
/// when a failing job kills this rank.
fn print_by_lines() {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
        fn __fbufsize(stream: *mut libc::FILE) -> usize;
    }
    const SIZE: usize = 4096;
    static mut BUFFER: [libc::c_char; SIZE] = [0; SIZE];
    let kind = fstat(rustix::stdio::stdout()).map(|file| FileType::from_raw_mode(file.st_mode));
    let mode = match weft_settings::STDOUT_BUFFERING.text().as_deref() {
        Ok("none") => libc::_IONBF,
        Ok("full") => libc::_IOFBF,
        _ => libc::_IOLBF,
    };
    // SAFETY: `stdout` is the C library's stream, and nothing else uses the buffer.
    unsafe {
        // A program that has made the stream unbuffered has a buffer of one byte, and keeps it.
        if matches!(kind, Ok(FileType::Fifo | FileType::Socket)) && __fbufsize(stdout) != 1 {
            libc::setvbuf(stdout, (&raw mut BUFFER).cast(), mode, SIZE);
        }
    }
}

/// Returns the exit status for an abort code: its low byte, unless that would turn a failure into success.
pub fn abort_status(code: i32) -> u8 {
    if code != 0 && code as u8 == 0 { 1 } else { code as u8 }
}

/// Makes a key that launchers take, which is up to 63 plain characters. Any other key goes by its FNV-1a hash.
fn short_word(key: &str) -> Cow<'_, str> {
    if key.len() <= 32 && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)) {
        return key.into();
    }
    let mix = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    format!("#{:x}", key.bytes().fold(0xcbf2_9ce4_8422_2325, mix)).into()
}
