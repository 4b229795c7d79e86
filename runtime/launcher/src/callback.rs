//! A link over TCP, for PBS's task manager, which connects a task's input and output to nothing of the connector's.
//!
//! ```text
//! head ──pipes── acceptor ──TCP── connector ──pipes── proxy
//!                   └─── pbs_tmrsh ───┘
//! ```
//!
//! Together the two ends act as ssh does. The port is on the one address that faces the host, and serves a single
//! connection. Each end proves that it has the job's cookie, which PBS gives to every task, without sending it.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{IpAddr, Shutdown, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::AsFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc::{Sender, channel};
use std::thread;
use std::time::Duration;

use sha2::{Digest, Sha256};

use crate::proxy_command::{FLAG, misused};
use crate::signals::Signals;
use crate::{Result, VERSION};

/// The argument that starts the acceptor. It is followed by the scheduler's name for the host, the job's name for it,
/// and two quoted commands: the task manager's, and one to run in its place if it fails, which may be empty.
pub const LISTEN: &str = "--listen";
/// The argument that starts the connector. It is followed by the acceptor's address and the proxy's own arguments.
pub const CONNECT: &str = "--connect";
/// The line by which an acceptor tells the head that it has turned to ssh.
pub const FELL_BACK: &str = "mpiexec: a proxy did not call back through PBS's task manager, so it starts by ssh; \
                             -launcher ssh goes there at once";
const SECRET: &str = "PBS_JOBCOOKIE";
/// How long either end waits for the other to connect or answer. A firewall may drop a connection silently.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// Returns the job's cookie.
pub fn secret() -> Result<OsString> {
    std::env::var_os(SECRET).filter(|secret| !secret.is_empty()).ok_or(format!("{SECRET} is not set"))
}

/// Runs the acceptor, or becomes the fallback command if no proxy connects. It returns the exit status.
pub fn listen(arguments: &[OsString]) -> Result<u8> {
    let [node, name, task_manager, fallback] = arguments else { return Err(misused()) };
    let Err(error) = serve(node, name, task_manager) else { return Ok(0) };
    let Some(mut fallback) = command(fallback) else {
        return Err(format!("cannot reach {} through PBS's task manager: {error}", name.display()));
    };
    let _ = writeln!(io::stdout(), "{FELL_BACK}");
    Err(format!("cannot run {}: {}", fallback.get_program().to_owned().display(), fallback.exec()))
}

fn command(line: &OsStr) -> Option<Command> {
    let mut words = shlex::bytes::split(line.as_bytes())?.into_iter().map(OsString::from_vec);
    let mut command = Command::new(words.next()?);
    command.args(words);
    Some(command)
}

/// Starts the task and relays its link to the end. It fails only before any of the head's orders has been read.
fn serve(node: &OsStr, name: &OsStr, task_manager: &OsStr) -> io::Result<()> {
    let secret = secret().map_err(io::Error::other)?;
    let listener = TcpListener::bind((address_facing(node)?, 0))?;
    let mut task = command(task_manager).ok_or(io::ErrorKind::InvalidInput)?;
    task.arg(std::env::current_exe()?)
        .args([FLAG, VERSION, CONNECT, &listener.local_addr()?.to_string()])
        .arg(name);
    let mut task = task.stdin(Stdio::null()).stdout(io::stderr()).spawn()?;

    // `None` means that the task has ended.
    let (events, arrivals) = channel();
    let port = listener.try_clone()?;
    let connections = events.clone();
    thread::Builder::new().spawn(move || admit(&listener, &secret, &connections))?;
    let waiter = thread::Builder::new().spawn(move || {
        let _ = task.wait();
        let _ = events.send(None);
    })?;
    let first = arrivals.recv().ok().flatten();
    // SAFETY: it takes only numbers. It closes the port, and wakes the thread that accepts.
    unsafe { libc::shutdown(std::os::fd::AsRawFd::as_raw_fd(&port), libc::SHUT_RD) };
    let stream = first.ok_or_else(|| io::Error::other("its task ended without calling back"))?;

    let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let orders = stream.try_clone()?;
    thread::Builder::new().spawn(move || {
        relay(io::stdin(), &orders);
        orders.shutdown(Shutdown::Write)
    })?;
    relay(&stream, output);
    let _ = waiter.join();
    Ok(())
}

/// Accepts connections and passes on those that authenticate. Each has a thread, so a silent one holds up no other.
fn admit(listener: &TcpListener, secret: &OsStr, connections: &Sender<Option<TcpStream>>) {
    loop {
        let (stream, connections, secret) = match listener.accept() {
            Ok((stream, _)) => (stream, connections.clone(), secret.to_owned()),
            // The port has been closed.
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => return,
            // Other connections may have used up the descriptors for now.
            Err(_) => {
                thread::sleep(Duration::from_millis(50));
                continue;
            }
        };
        let check = move || {
            if authenticate(&stream, Role::Acceptor, &secret).is_ok() {
                let _ = connections.send(Some(stream));
            }
        };
        let _ = thread::Builder::new().spawn(check);
    }
}

/// Finds this host's address on the route to `node`. A static program cannot resolve names as the site does, so getent
/// does.
fn address_facing(node: &OsStr) -> io::Result<IpAddr> {
    let listed = match node.to_string_lossy() {
        text if text.parse::<IpAddr>().is_ok() => text.into_owned(),
        _ => String::from_utf8_lossy(&Command::new("getent").arg("ahosts").arg(node).output()?.stdout).into(),
    };
    let route = |peer: IpAddr| {
        // Connecting a datagram socket sends nothing.
        let socket =
            UdpSocket::bind(if peer.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" }.parse::<SocketAddr>().ok()?);
        let socket = socket.ok().filter(|socket| socket.connect((peer, 9)).is_ok())?;
        Some(socket.local_addr().ok()?.ip())
    };
    let own = listed.split_whitespace().filter_map(|word| word.parse().ok()).find_map(route);
    own.ok_or_else(|| io::Error::other("it has no address that this host has a route to"))
}

/// Runs the connector, which starts the proxy and relays its link. It returns the exit status.
pub fn connect(arguments: &[OsString]) -> Result<u8> {
    let (address, own) = arguments.split_first().ok_or_else(misused)?;
    let address: SocketAddr = address.to_string_lossy().parse().map_err(|_| misused())?;
    let run = || {
        // PBS signals every process of a task, and the proxy decides what follows.
        let _signals = Signals::block()?;
        let stream = TcpStream::connect_timeout(&address, HANDSHAKE_TIMEOUT)?;
        authenticate(&stream, Role::Connector, &secret().map_err(io::Error::other)?)?;
        let (input, to_proxy) = io::pipe()?;
        let (from_proxy, output) = io::pipe()?;
        let mut proxy = Command::new(std::env::current_exe()?)
            .args([FLAG, VERSION])
            .args(own)
            .stdin(input)
            .stdout(output)
            .spawn()?;
        let orders = stream.try_clone()?;
        thread::Builder::new().spawn(move || relay(&orders, to_proxy))?;
        relay(from_proxy, &stream);
        stream.shutdown(Shutdown::Write).or(Ok(())).and_then(|()| proxy.wait())
    };
    run()
        .map(|_| 0)
        .map_err(|error| format!("{} cannot call back to {address}: {error}", crate::hosts::this_host()))
}

/// Copies until either side ends. `io::copy` would splice, which keeps a pipe locked while it waits for a socket.
fn relay(mut source: impl Read, mut sink: impl Write) {
    let mut bytes = vec![0; 64 << 10];
    loop {
        match source.read(&mut bytes) {
            Ok(count @ 1..) if sink.write_all(&bytes[..count]).is_ok() => {}
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            _ => return,
        }
    }
}

#[derive(Clone, Copy)]
enum Role {
    Acceptor,
    Connector,
}

/// Has both ends prove that they know the secret. Each sends a fresh challenge, and the connector answers first, so an
/// unauthenticated peer learns nothing. A proof holds for one port only, so whoever takes a port that has closed cannot
/// pass a late connection on to another.
fn authenticate(mut stream: &TcpStream, role: Role, secret: &OsStr) -> io::Result<()> {
    let port = if matches!(role, Role::Acceptor) { stream.local_addr() } else { stream.peer_addr() }?;
    let port = format!("{} {} ", port.ip(), port.port());
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(HANDSHAKE_TIMEOUT))?;
    let mut own = [0; 32];
    let mut theirs = [0; 32];
    File::open("/dev/urandom")?.read_exact(&mut own)?;
    stream.write_all(&own)?;
    stream.read_exact(&mut theirs)?;
    let challenges = if matches!(role, Role::Acceptor) { [own, theirs] } else { [theirs, own] };
    let proof = |of: Role| {
        Sha256::digest([&[of as u8], challenges.as_flattened(), port.as_bytes(), secret.as_bytes()].concat())
    };
    let expect = |mut stream: &TcpStream, of: Role| {
        let mut given = [0; 32];
        stream.read_exact(&mut given)?;
        if given[..] == proof(of)[..] {
            Ok(())
        } else {
            Err(io::Error::other("the other end is not of this job"))
        }
    };
    match role {
        Role::Acceptor => expect(stream, Role::Connector).and_then(|()| stream.write_all(&proof(role))),
        Role::Connector => stream.write_all(&proof(role)).and_then(|()| expect(stream, Role::Acceptor)),
    }?;
    stream.set_read_timeout(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the connector's end and the acceptor's, on a port of their own.
    fn connection() -> (TcpStream, TcpStream) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        (TcpStream::connect(listener.local_addr().unwrap()).unwrap(), listener.accept().unwrap().0)
    }

    fn is_admitted(connector: TcpStream, cookie: &'static str, listener: TcpStream) -> bool {
        thread::spawn(move || authenticate(&connector, Role::Connector, cookie.as_ref()));
        authenticate(&listener, Role::Acceptor, "hush".as_ref()).is_ok()
    }

    #[test]
    fn only_a_connection_with_the_cookie_and_meant_for_this_port_is_admitted() {
        for (cookie, expected) in [("hush", true), ("other", false)] {
            let (connector, listener) = connection();
            assert_eq!(is_admitted(connector, cookie, listener), expected);
        }
        let (connector, between) = connection();
        let (onward, listener) = connection();
        let back = (onward.try_clone().unwrap(), between.try_clone().unwrap());
        for (source, sink) in [(between, onward), back] {
            thread::spawn(move || relay(source, sink));
        }
        assert!(!is_admitted(connector, "hush", listener));
    }
}
