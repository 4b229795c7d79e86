//! The socket calls and options behind a connection.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::ops::RangeInclusive;
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

fn open(address: IpAddr) -> Result<OwnedFd, Errno> {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None)
}

/// Listens on the first free one of `ports`, in a way that accepts connections to all of `addresses`.
pub fn listen(addresses: &[IpAddr], ports: RangeInclusive<u16>) -> io::Result<TcpListener> {
    let address = match addresses {
        [only] => *only,
        _ if addresses.iter().any(IpAddr::is_ipv6) => Ipv6Addr::UNSPECIFIED.into(),
        _ => Ipv4Addr::UNSPECIFIED.into(),
    };
    let listen_on = |port| {
        let socket = open(address)?;
        if address.is_ipv6() {
            sockopt::set_ipv6_v6only(&socket, false)?;
        }
        // The connections of the last job may linger on a port that the site chose.
        sockopt::set_socket_reuseaddr(&socket, port != 0)?;
        net::bind(&socket, &SocketAddr::new(address, port))?;
        net::listen(&socket, i32::MAX).map(|()| socket.into())
    };
    let mut attempts = ports.map(listen_on).filter(|attempt| !matches!(attempt, Err(Errno::ADDRINUSE)));
    Ok(attempts.next().unwrap_or(Err(Errno::ADDRINUSE))?)
}

/// Starts a connection without waiting for it, and prepares its socket.
pub fn start_connecting(address: SocketAddr, timeout: Duration) -> io::Result<TcpStream> {
    let socket = open(address.ip())?;
    match net::connect(&socket, &address) {
        Ok(()) | Err(Errno::INPROGRESS) => {}
        Err(error) => return Err(error.into()),
    }
    let socket = socket.into();
    prepare(&socket, timeout)?;
    Ok(socket)
}

/// Sets a socket's options, so that a live peer's kernel sends something several times per `timeout`, whatever its
/// process does.
///
/// `TCP_USER_TIMEOUT` is left alone: it also ends a connection whose receiver merely computes for that long.
pub fn prepare(socket: &TcpStream, timeout: Duration) -> io::Result<()> {
    let share = |parts: u32| (timeout / parts).max(Duration::from_secs(1));
    socket.set_nonblocking(true)?;
    socket.set_nodelay(true)?;
    sockopt::set_tcp_keepidle(socket, share(3))?;
    sockopt::set_tcp_keepintvl(socket, share(12))?;
    sockopt::set_tcp_keepcnt(socket, 12)?;
    Ok(sockopt::set_socket_keepalive(socket, true)?)
}

/// Raises the limit on open files, as far as is allowed, if `count` sockets would take much of it.
pub fn make_room_for(count: u64) {
    let Rlimit { current: Some(current), maximum } = getrlimit(Resource::Nofile) else { return };
    if count > current / 2 {
        let current = Some((current + count).min(maximum.unwrap_or(u64::MAX)));
        // If this fails, the connection that finds no descriptor says so.
        let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
    }
}
