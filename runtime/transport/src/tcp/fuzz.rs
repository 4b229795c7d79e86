//! What any bytes must leave true of TCP's frames, handshake and cards.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use super::card::Card;
use super::contact::Contact;
use super::frame::Header;
use super::handshake::Handshake;
use super::incoming::{Incoming, Spares};
use crate::{Region, Secret};

/// The places of the open reads, with gaps around them.
const READS: [std::ops::Range<usize>; 3] = [8..9, 16..56, 64..5064];
const UNTOUCHED: u8 = 0xa5;

/// A stream means the same however it is cut, and writes only into the reads that are open.
pub fn tcp_frames(bytes: &[u8]) {
    let Some((&cut, stream)) = bytes.split_first() else { return };
    if let Some(&header) = stream.first_chunk() {
        assert!(Header::decode(header).is_none_or(|it| it.encode() == header));
    }
    let (events, mut memory) = receive(stream, usize::MAX);
    assert_eq!(receive(stream, usize::from(cut) + 1), (events, memory.clone()));
    READS.into_iter().for_each(|read| memory[read].fill(UNTOUCHED));
    assert!(memory == vec![UNTOUCHED; memory.len()]);
}

fn receive(stream: &[u8], cut: usize) -> (Vec<String>, Vec<u8>) {
    let (mut incoming, mut spares, mut events) = (Incoming::default(), Spares::default(), Vec::new());
    let mut memory = vec![UNTOUCHED; READS[2].end + 8];
    let start = memory.as_mut_ptr();
    for (token, read) in (0..).zip(READS) {
        // SAFETY: the read lies within `memory`, which nothing else uses until the stream has ended.
        incoming.expect(unsafe { Region::new(start.wrapping_add(read.start), read.len()) }, token);
    }
    for mut portion in stream.chunks(cut) {
        while !portion.is_empty() {
            let (direct, buffered) = incoming.room(&mut spares);
            let count = portion.read(direct).unwrap() + portion.read(buffered).unwrap();
            assert!(count > 0, "the parser offered no room");
            if incoming.advance(count, |event| events.push(format!("{event:?}"))).is_err() {
                events.push("malformed".into());
                return (events, memory);
            }
            incoming.release(&mut spares);
        }
    }
    (events, memory)
}

/// Whoever lacks the secret is refused, as a caller and when called.
pub fn tcp_handshake(bytes: &[u8]) {
    let (secret, host) = (Secret::random().unwrap(), Ipv4Addr::LOCALHOST.into());
    for is_caller in [false, true] {
        let (near, mut stranger) = UnixStream::pair().unwrap();
        stranger.write_all(&bytes[..bytes.len().min(1000)]).unwrap();
        stranger.shutdown(Shutdown::Write).unwrap();
        // A handshake only reads and writes its socket.
        let socket = TcpStream::from(OwnedFd::from(near));
        let mut handshake = match is_caller {
            true => Handshake::call(socket, (host, 1).into(), 1, 2, secret),
            false => Handshake::answer(socket, host, 1, secret),
        };
        let is_refused = (0..2).any(|_| handshake.step().inspect(|peer| assert_eq!(*peer, None)).is_err());
        assert!(is_refused && (is_caller || handshake.peer().is_none()));
    }
}

/// What is read can be passed on unchanged.
pub fn tcp_cards(bytes: &[u8]) {
    if let Some(card) = Card::decode(bytes) {
        let again = Card::decode(&card.encode()).unwrap();
        assert_eq!((again.encode(), &again.addresses), (card.encode(), &card.addresses));
        let (useful, mirrored) = card.routes(&card.network, &[]);
        assert_eq!((useful.len(), mirrored.len()), (card.addresses.len(), 0));
    }
    if let Some(text) = str::from_utf8(bytes).ok().and_then(Contact::parse).map(|contact| contact.text()) {
        assert!(text.len() <= Contact::LONGEST);
        assert_eq!(Contact::parse(&text).unwrap().text(), text);
    }
}
