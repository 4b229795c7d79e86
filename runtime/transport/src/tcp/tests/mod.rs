//! Real connections on the loopback interface.

mod parting;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};

use weft_job::connect::handshake::{GREETING, PROTOCOL};
use weft_job::connect::{Address, MOST_UNAUTHENTICATED};

use super::*;
use crate::rig::{Rank, deliver, pattern, region, run, until};

/// The ranks' addresses, in place of a launcher.
#[derive(Clone, Default)]
struct Addresses(Rc<RefCell<BTreeMap<Peer, Address>>>);

impl Directory for Addresses {
    fn address(&self, peer: Peer) -> Result<Address, Fault> {
        Ok(self.0.borrow()[&peer].clone())
    }

    fn say(&self, message: &str) {
        eprintln!("{message}");
    }
}

fn job_with(size: u32, timeout: u64) -> (Vec<Rank<Tcp>>, Addresses) {
    bounded_job(size, timeout, 256)
}

fn bounded_job(size: u32, timeout: u64, most_connections: u32) -> (Vec<Rank<Tcp>>, Addresses) {
    let timeout = Duration::from_secs(timeout);
    let options = Options { interfaces: vec!["127.0.0.1".into()], ports: 0..=0, timeout, most_connections };
    let published = Addresses::default();
    let start = |rank: Peer| {
        let manager =
            ConnectionManager::start(rank.into(), Some(size), Secret::random().unwrap(), &options).unwrap();
        published.0.borrow_mut().insert(rank, manager.address.clone());
        let budget = ConnectionBudget::new(most_connections as usize).unwrap();
        Rank::new(Tcp::new(manager, Box::new(published.clone()), budget, timeout, 128 << 10).unwrap())
    };
    ((0..size).map(start).collect(), published)
}

fn job(size: u32) -> Vec<Rank<Tcp>> {
    job_with(size, 30).0
}

fn connected_pair() -> Vec<Rank<Tcp>> {
    let mut ranks = job(2);
    deliver(&mut ranks, 0, 1, b"hello");
    ranks
}

/// Sends without the receiver's help.
fn send_alone(rank: &mut Rank<Tcp>, peer: Peer, bytes: &[u8]) {
    until(|| rank.try_send(peer, bytes) || rank.poll().map(|()| false).unwrap());
}

fn connect_to(rank: &Rank<Tcp>) -> TcpStream {
    let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, rank.transport.manager.address.port)).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    socket
}

/// Returns what the other end sends before it hangs up.
fn last_words(mut socket: TcpStream) -> Vec<u8> {
    let mut words = Vec::new();
    let ending = socket.read_to_end(&mut words).map_err(|error| error.kind());
    assert!(matches!(ending, Ok(_) | Err(std::io::ErrorKind::ConnectionReset)), "{ending:?}");
    words
}

/// Makes rank 1's address name a second address ahead of its own, and listens there.
fn squat(ranks: &[Rank<Tcp>], published: &Addresses) -> TcpListener {
    let mut address = ranks[1].transport.manager.address.clone();
    let wrong = Ipv4Addr::new(127, 0, 0, 2);
    address.ip_addresses.insert(0, wrong.into());
    published.0.borrow_mut().insert(1, address.clone());
    TcpListener::bind((wrong, address.port)).unwrap()
}

#[test]
fn ranks_that_all_connect_at_once_keep_one_connection_a_pair() {
    for _ in 0..10 {
        let mut ranks = job(5);
        let mut unsent: Vec<_> =
            (0..5).flat_map(|a| (0..5).map(move |b| (a, b))).filter(|(a, b)| a != b).collect();
        run(&mut ranks, |ranks| {
            unsent.retain(|&(from, to)| !ranks[from as usize].try_send(to, &[from as u8, to as u8]));
            ranks.iter().all(|rank| rank.received.messages.len() == 4)
        });
        for (to, rank) in ranks.iter().enumerate() {
            assert!(rank.received.messages.iter().all(|(from, bytes)| *bytes == [*from as u8, to as u8]));
            assert_eq!(rank.counter("connections"), 4);
        }
    }
}

#[test]
fn what_was_committed_arrives_in_order_although_its_sender_never_polls_again() {
    let mut ranks = job(2);
    send_alone(&mut ranks[0], 1, &pattern(0, 0));
    let length = |index: usize| index * 7919 % (128 << 10);
    let count = (1..).find(|&index| !ranks[0].try_send(1, &pattern(length(index), index))).unwrap();
    until(|| ranks[1].has_received(count));
    assert!((0..count).all(|index| ranks[1].received.messages[index].1 == pattern(length(index), index)));
}

#[test]
fn a_burst_is_gathered_into_fewer_segments_than_messages() {
    let mut ranks = connected_pair();
    let segments =
        |rank: &Rank<Tcp>| socket::segments_received(&rank.transport.connections[0].wire.socket).unwrap();
    let before = segments(&ranks[1]);
    assert!((0..1000u32).all(|index| ranks[0].try_send(1, &index.to_le_bytes())));
    until(|| ranks[1].has_received(1000));
    assert!(segments(&ranks[1]) - before < 500);
}

#[test]
fn exposed_memory_is_read_both_ways_while_messages_pass() {
    // With a fourth rank, rank 0 has too many connections to read in turn.
    for size in [2, 4] {
        let mut ranks = job(size);
        (1..size).for_each(|peer| deliver(&mut ranks, 0, peer, b"hello"));
        let lengths = [0, 1, frame::LONGEST_PIECE, frame::LONGEST_PIECE + 1, 9 << 20];
        let mut sources: Vec<_> = (0..10).map(|index| pattern(lengths[index / 2] + 5, index)).collect();
        let mut targets: Vec<_> = (0..10).map(|index| vec![0; lengths[index / 2]]).collect();
        for (index, (source, target)) in (0..).zip(sources.iter_mut().zip(&mut targets)) {
            let (owner, reader) = (index % 2, 1 - index % 2);
            let key = ranks[owner as usize].transport.expose(reader, region(source)).unwrap();
            assert!(ranks[reader as usize].transport.read(owner, key, region(target), index));
        }
        let mut sent = 0;
        run(&mut ranks, |ranks| {
            sent += usize::from(ranks[0].try_send(1, &pattern(3000, sent)));
            ranks[0].received.reads.len() + ranks[1].received.reads.len() == 10
        });
        run(&mut ranks, |ranks| ranks[1].received.messages.len() == sent);
        assert!(sources.iter().zip(&targets).all(|(source, target)| source.starts_with(target)));
        assert!((0..sent).all(|index| ranks[1].received.messages[index].1 == pattern(3000, index)));
    }
}

#[test]
fn only_memory_that_is_exposed_to_a_peer_can_be_read_by_it() {
    for (exposed_to, len, is_withdrawn) in [(1, 9, false), (1, 8, true), (0, 8, false)] {
        let (mut ranks, mut source, mut target) = (connected_pair(), [7; 8], vec![0; len]);
        let key = ranks[0].transport.expose(exposed_to, region(&mut source)).unwrap();
        if is_withdrawn {
            ranks[0].transport.withdraw(key);
        }
        ranks[1].transport.read(0, key, region(&mut target), 0);
        assert!(ranks[0].fault().ends_with("it asked for memory that was not offered to it"));
    }
}

#[test]
fn a_sleeper_is_woken_by_a_connection_and_by_a_message() {
    let mut ranks = job(2);
    for count in 1..3 {
        let (sender, sleeper) = ranks.split_at_mut(1);
        let Wake::OnReadable(bell) = sleeper[0].transport.arm() else { panic!("no descriptor") };
        let is_rung = || {
            let mut watched = [rustix::event::PollFd::new(&bell, rustix::event::PollFlags::IN)];
            rustix::event::poll(&mut watched, Some(&Timespec::default())).unwrap() == 1
        };
        assert!(!is_rung());
        send_alone(&mut sender[0], 1, b"wake up");
        until(is_rung);
        sleeper[0].transport.disarm();
        until(|| sleeper[0].has_received(count));
        sleeper[0].transport.disarm();
    }
}

#[test]
fn garbage_false_proofs_and_silence_cost_only_their_own_connections() {
    let mut ranks = job(2);
    let silent: Vec<_> = (0..MOST_UNAUTHENTICATED + 20).map(|_| connect_to(&ranks[1])).collect();
    let greeting = [&PROTOCOL[..], &[0; GREETING - PROTOCOL.len()]].concat();
    let forged = [&greeting[..], &[0; 16 + 5], &Header::new(Kind::Message, 1).encode(), b"x"].concat();
    for words in [b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n".to_vec(), vec![0xff; 4096], forged] {
        let mut socket = connect_to(&ranks[1]);
        socket.write_all(&words).unwrap();
        assert!(last_words(socket).len() <= 32);
    }
    deliver(&mut ranks, 0, 1, b"still here");
    assert_eq!(ranks[1].counter("connections"), 1);
    assert_eq!(last_words(silent.into_iter().next().unwrap()), b"");
}

#[test]
fn a_silent_connection_is_dropped_after_the_timeout() {
    assert_eq!(last_words(connect_to(&job_with(1, 1).0[0])), b"");
}

#[test]
fn a_connector_cannot_use_the_acceptors_proof_as_its_own() {
    let ranks = job(2);
    let (mut socket, mut answer) = (connect_to(&ranks[1]), [0; 32]);
    socket.write_all(&[&PROTOCOL[..], &[0; GREETING - PROTOCOL.len()]].concat()).unwrap();
    socket.read_exact(&mut answer).unwrap();
    socket.write_all(&answer[16..]).unwrap();
    assert_eq!(last_words(socket), b"");
}

#[test]
fn an_unauthenticated_listener_at_a_wrong_address_hears_only_a_greeting() {
    for answer in [&[][..], &[1; 32]] {
        let (mut ranks, published) = job_with(2, 30);
        let squatter = squat(&ranks, &published);
        assert!(!ranks[0].try_send(1, b"private"));
        let (mut socket, _) = squatter.accept().unwrap();
        let mut greeting = [0; GREETING];
        socket.read_exact(&mut greeting).unwrap();
        socket.write_all(answer).unwrap();
        deliver(&mut ranks, 0, 1, b"private");
        assert_eq!(last_words(socket), b"");
        assert!(!greeting.ends_with(&ranks[1].transport.manager.address.secret.to_bytes()));
    }
}

#[test]
fn a_rank_of_another_job_is_not_mistaken_for_the_peer() {
    let (mut ranks, published) = job_with(2, 30);
    let address = Address { secret: Secret::random().unwrap(), ..ranks[1].transport.manager.address.clone() };
    published.0.borrow_mut().insert(1, address.clone());
    assert!(!ranks[0].try_send(1, b"private"));
    let fault = ranks[0].fault();
    assert!(fault.starts_with(&format!("cannot reach rank 1 on {}", address.host)), "{fault}");
    assert!(fault.contains(&format!("127.0.0.1:{}: another program answered", address.port)), "{fault}");
}

#[test]
fn a_peer_that_ends_without_closing_is_a_fault_that_names_it() {
    let mut ranks = connected_pair();
    ranks.pop();
    let peer = format!("rank 1 on {}", weft_job::host_name());
    assert_eq!(
        ranks[0].fault(),
        format!("lost the TCP connection to {peer}: it ended without finalizing MPI")
    );
}

#[test]
fn a_peer_that_closes_first_is_no_fault_and_loses_nothing() {
    let mut ranks = connected_pair();
    assert!(ranks[0].try_send(1, b"never read"));
    assert!((0..20).all(|index| ranks[1].try_send(0, &pattern(500, index))));
    until(|| ranks[1].transport.close());
    ranks.pop();
    assert!(ranks[0].try_send(1, b"too late"));
    let start = Instant::now();
    run(&mut ranks, |_| start.elapsed() > Duration::from_millis(1500));
    assert_eq!(ranks[0].received.messages.len(), 20);
    assert!(ranks[0].transport.close());
}

#[test]
fn a_rank_closes_although_a_peer_that_has_closed_reads_no_more() {
    let mut ranks = connected_pair();
    until(|| ranks[1].transport.close());
    while ranks[0].try_send(1, &pattern(100_000, 0)) {}
    run(&mut ranks[..1], |ranks| ranks[0].transport.close());
}

#[test]
fn a_peer_that_reads_nothing_for_longer_than_the_timeout_is_not_taken_for_dead() {
    let (mut ranks, _) = job_with(2, 3);
    deliver(&mut ranks, 0, 1, b"hello");
    let (start, mut sent, message) = (Instant::now(), 0, pattern(100_000, 0));
    run(&mut ranks[..1], |ranks| {
        sent += usize::from(ranks[0].try_send(1, &message));
        start.elapsed() > Duration::from_secs(9)
    });
    assert!(!ranks[0].try_send(1, &message));
    run(&mut ranks, |ranks| ranks[1].received.messages.len() == sent);
}
