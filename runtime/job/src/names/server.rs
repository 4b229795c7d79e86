//! A name service of the job's own, for launchers that may have none.
//!
//! Rank 0 keeps the names, and a thread answers for it while it computes. Another rank connects when it first asks,
//! proves itself as on any connection, and then sends PMI-1's lines, one at a time.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use weft_pmi::{NameAnswer, NameRequest, NameTable};

use crate::connect::channel::{self, Receiver, Sender};
use crate::connect::{Address, ConnectionManager, Event, Failure, Options};
use crate::launcher::Launcher;
use crate::{Context, Fault, Peer, Secret, background};

type Connection = BufReader<TcpStream>;

/// Rank 0's table of names, and the thread that serves it.
pub struct NameServer {
    /// The address that a [`NameClient`] connects to.
    pub address: Address,
    table: Arc<Mutex<NameTable>>,
    stop: Sender<()>,
    thread: JoinHandle<()>,
}

impl NameServer {
    pub fn start(launcher: &Launcher) -> Result<NameServer, Fault> {
        let manager = listen(launcher)?;
        let address = manager.address.clone();
        let table = Arc::<Mutex<NameTable>>::default();
        let (stop, stopped) = channel::channel().cannot("create an event descriptor")?;
        let shared = table.clone();
        let thread = background::spawn("weft-names", move || serve(&manager, &shared, &stopped));
        Ok(NameServer { address, table, stop, thread: thread.cannot("start a thread")? })
    }

    pub fn ask(&self, request: &NameRequest) -> NameAnswer {
        lock(&self.table).answer(request)
    }

    /// Stops the server once every client has hung up.
    pub fn close(self) {
        self.stop.send(());
        let _ = self.thread.join();
    }
}

fn lock(table: &Mutex<NameTable>) -> MutexGuard<'_, NameTable> {
    table.lock().unwrap_or_else(PoisonError::into_inner)
}

fn loopback_only(options: Options) -> Options {
    Options { interfaces: vec![Ipv4Addr::LOCALHOST.to_string()], ports: 0..=0, ..options }
}

/// Starts the server's connection manager. It leaves the first of the site's ports to the host's ranks, which cannot
/// do without them.
fn listen(launcher: &Launcher) -> Result<ConnectionManager, Fault> {
    let size = launcher.lock().size();
    let start = |options: Options| ConnectionManager::start(0, Some(size), Secret::random()?, &options);
    let options = Options::from_settings()?;
    let neighbours = launcher.lock().ranks_on_this_host().len();
    if neighbours == size as usize {
        return start(loopback_only(options));
    }
    let spare = options.ports.clone().nth(neighbours).map_or(0..=0, |first| first..=*options.ports.end());
    start(Options { ports: spare, ..options })
        .or_else(|_| start(Options { ports: 0..=0, ..Options::from_settings()? }))
}

fn serve(manager: &ConnectionManager, table: &Mutex<NameTable>, stop: &Receiver<()>) {
    let mut clients = Vec::<Connection>::new();
    let mut is_stopping = false;
    while !(is_stopping && clients.is_empty()) {
        let sockets = clients.iter().map(|client| client.get_ref().as_fd());
        let sources = sockets.chain([manager.events.as_fd(), stop.as_fd()]);
        let mut watched = Vec::from_iter(sources.map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN)));
        if retry_on_intr(|| poll(&mut watched, None)).is_err() {
            return;
        }
        let mut ready = Vec::from_iter(watched.iter().map(|it| !it.revents().is_empty())).into_iter();
        clients.retain_mut(|client| ready.next() == Some(false) || answer(client, table).is_ok());

        stop.silence();
        is_stopping |= stop.next().is_some();
        manager.events.silence();
        while let Some(event) = manager.events.next() {
            if let Event::Connected(_, socket) = event {
                clients.extend(connection(socket));
            }
        }
    }
}

fn answer(client: &mut Connection, table: &Mutex<NameTable>) -> io::Result<()> {
    let request = NameRequest::parse(read_line(client)?.as_bytes()).map_err(io::Error::other)?;
    let answer = lock(table).answer(&request);
    client.get_ref().write_all(request.answer_line(answer).as_bytes())
}

fn connection(socket: TcpStream) -> io::Result<Connection> {
    socket.set_nonblocking(false).map(|()| BufReader::new(socket))
}

fn read_line(from: &mut Connection) -> io::Result<String> {
    from.lines().next().unwrap_or_else(|| Err(io::Error::other("it has ended")))
}

/// Another rank's connection to the server.
pub struct NameClient(Connection);

impl NameClient {
    pub fn connect(rank: Peer, address: &Address) -> Result<NameClient, Fault> {
        // This manager accepts nobody, and is dropped once it has connected.
        let options = loopback_only(Options::from_settings()?);
        let manager = ConnectionManager::start(rank.into(), Some(1), Secret::random()?, &options)?;
        manager.connect(0, address);
        loop {
            manager.events.silence();
            match manager.events.next() {
                Some(Event::Connected(_, socket)) => {
                    return connection(socket).map(NameClient).cannot("connect to rank 0");
                }
                Some(Event::Unreachable(_, Failure { tried, .. })) => {
                    return Err(Fault::new(format!(
                        "cannot reach rank 0 on {}, which keeps the names ({tried}); behind a firewall, allow one \
                         port more than a host has ranks in WEFT_TCP_FIRST_PORT and WEFT_TCP_LAST_PORT",
                        address.host
                    )));
                }
                Some(Event::Broken(error)) => return Err(error).cannot("connect to rank 0"),
                Some(Event::Silent(_) | Event::Crowded(_)) => {}
                None => {
                    let mut watched = [PollFd::new(&manager.events, PollFlags::IN)];
                    retry_on_intr(|| poll(&mut watched, None)).cannot("wait for rank 0")?;
                }
            }
        }
    }

    pub fn ask(&mut self, request: &NameRequest) -> Result<NameAnswer, Fault> {
        let sent = self.0.get_ref().write_all(format!("{}\n", request.line()).as_bytes());
        let line = sent.and_then(|()| read_line(&mut self.0)).cannot("ask rank 0, which keeps the names")?;
        Ok(request.parse_answer(line.as_bytes())?)
    }

    /// Hangs up, in a way that the server sees even if a fork of this rank still has the socket.
    pub fn close(self) {
        let _ = self.0.get_ref().shutdown(Shutdown::Both);
    }
}
