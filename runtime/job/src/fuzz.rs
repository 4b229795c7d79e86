//! The checks that fuzz/ runs on the handshake and on addresses. Each takes any bytes, and panics if a parser
//! misbehaves.

use std::io::Write;
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use crate::connect::Address;
use crate::connect::handshake::Handshake;
use crate::packing::{pack, unpack};
use crate::{Contact, Secret};

/// Checks that a peer without the secret is refused, whichever side connects.
pub fn tcp_handshake(bytes: &[u8]) {
    let secret = Secret::random().unwrap();
    let host = Ipv4Addr::LOCALHOST.into();
    for is_connector in [false, true] {
        let (near, mut far) = UnixStream::pair().unwrap();
        far.write_all(&bytes[..bytes.len().min(1000)]).unwrap();
        far.shutdown(Shutdown::Write).unwrap();
        // A handshake only reads and writes its socket.
        let socket = TcpStream::from(OwnedFd::from(near));
        let mut handshake = match is_connector {
            true => Handshake::connect(socket, (host, 1).into(), 1, 2, secret),
            false => Handshake::accept(socket, host, 1, secret),
        };
        let mut is_refused = || {
            let outcome = handshake.step();
            assert!(!handshake.is_authenticated());
            outcome.is_err()
        };
        assert!((0..2).any(|_| is_refused()));
        assert!(is_connector || handshake.peer().is_none());
    }
}

/// Checks that an address or a contact that can be read can also be passed on unchanged.
pub fn tcp_addresses(bytes: &[u8]) {
    if let Some(address) = unpack::<Address>(bytes) {
        let again: Address = unpack(&pack(&address)).unwrap();
        assert_eq!((pack(&again), &again.ip_addresses), (pack(&address), &address.ip_addresses));
        let (useful, mirrored) = address.routes(address.network, &[]);
        assert_eq!((useful.len(), mirrored.len()), (address.ip_addresses.len(), 0));
    }
    let spelled = str::from_utf8(bytes).ok().and_then(Contact::parse);
    for contact in [spelled, unpack(bytes)].into_iter().flatten() {
        let text = contact.text();
        assert!(text.len() <= Contact::LONGEST);
        assert_eq!(Contact::parse(&text).unwrap().text(), text);
    }
}
