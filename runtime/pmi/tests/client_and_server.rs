//! The two halves against each other, with a thread for each rank.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::{Barrier, Mutex};
use std::thread;

use weft_pmi::{Client, Error, Job, Request, Server, abort_status, mapping};

#[derive(Clone, Copy, PartialEq)]
enum Manner {
    Weft,
    /// Greets as Slurm does, reads at most 1,024 bytes a line and knows no mapping.
    Terse,
}

fn run_job(hosts: &[u32], manner: Manner, body: impl Fn(Client) + Sync) {
    let server = Mutex::new(Server::new(&Job { name: "job", universe_size: 9, hosts }));
    let store = Mutex::new(BTreeMap::new());
    let everyone = Barrier::new(hosts.len());
    let serve = |socket: UnixStream, rank| {
        for line in BufReader::new(&socket).lines().map(Result::unwrap) {
            assert!(line.len() < 1024);
            let mut locked = server.lock().unwrap();
            let mut request = locked.handle(line.as_bytes(), rank % 2).unwrap();
            if let Request::Lookup(key) = request {
                let entry = store.lock().unwrap().get(&key).cloned().map(|value| (key.clone(), value));
                locked.learn(key, Vec::from_iter(entry));
                request = locked.handle(line.as_bytes(), rank % 2).unwrap();
            }
            drop(locked);
            let answer = match request {
                Request::Init(_) if manner == Manner::Terse => "cmd=response_to_init rc=0\n".into(),
                _ if manner == Manner::Terse && line.contains("mapping") => "cmd=get_result rc=1\n".into(),
                Request::Init(answer) | Request::Query(answer) | Request::Finalize(answer) => answer,
                Request::Barrier => {
                    if everyone.wait().is_leader() {
                        let mut server = server.lock().unwrap();
                        store.lock().unwrap().extend(server.take_new_entries());
                        server.end_barrier();
                    }
                    everyone.wait();
                    Server::BARRIER_OVER.into()
                }
                other => unreachable!("{other:?}"),
            };
            (&socket).write_all(answer.as_bytes()).unwrap();
        }
    };
    thread::scope(|scope| {
        for rank in 0..hosts.len() as u32 {
            let (near, far) = UnixStream::pair().unwrap();
            let (serve, body) = (&serve, &body);
            scope.spawn(move || serve(far, rank));
            scope.spawn(move || {
                let near: &UnixStream = Box::leak(Box::new(near));
                let _hang_up = HangUp(near);
                body(Client::over_socket(near.as_fd(), rank, hosts.len() as u32).unwrap());
            });
        }
    });
}

struct HangUp(&'static UnixStream);

impl Drop for HangUp {
    fn drop(&mut self) {
        self.0.shutdown(std::net::Shutdown::Both).unwrap();
    }
}

#[test]
fn ranks_learn_their_place() {
    run_job(&[0, 1, 1, 0, 2], Manner::Weft, |client| {
        assert_eq!((client.size(), client.universe_size()), (5, 9));
        assert_eq!(client.app_number(), Some(client.rank() % 2));
        let neighbours: [&[u32]; 3] = [&[0, 3], &[1, 2], &[4]];
        assert_eq!(client.ranks_on_this_host(), neighbours[client.host_of(client.rank()) as usize]);
    });
}

#[test]
fn ranks_compare_hosts_when_the_launcher_has_no_mapping() {
    run_job(&[0, 1, 2], Manner::Terse, |client| {
        assert_eq!(client.ranks_on_this_host(), [0, 1, 2]);
        assert_eq!((client.app_number(), client.universe_size()), (Some(client.rank() % 2), 9));
    });
}

#[test]
fn any_key_and_value_reach_the_other_ranks() {
    let key = |length| format!("{}{length}", if length % 2 == 0 { "key" } else { "an odd=key\n" });
    let value = |rank, length: u32| (0..length).map(|index| (index * 7 + rank) as u8).collect::<Vec<_>>();
    let lengths = || (0..3).chain(470..490).chain([20_000]);
    for manner in [Manner::Weft, Manner::Terse] {
        run_job(&[0, 0], manner, |mut client| {
            for length in lengths() {
                client.put(&key(length), &value(client.rank(), length)).unwrap();
            }
            client.barrier().unwrap();
            for (rank, length) in lengths().flat_map(|length| [(0, length), (1, length)]) {
                assert_eq!(client.get(rank, &key(length)).unwrap(), value(rank, length));
            }
            assert!(matches!(client.get(1, "absent"), Err(Error::Missing { rank: 1, .. })));
            client.finalize().unwrap();
            assert!(client.lifeline().is_none());
            assert!(matches!(client.barrier(), Err(Error::Finalized)));
        });
    }
}

/// The launcher writes an answer without waiting, so it must fit the socket.
#[test]
fn an_irregular_placement_of_many_ranks_comes_in_short_answers() {
    let hosts = mapping::number_hosts((0..1u64 << 17).map(|rank| rank * rank / 7 % 1024));
    let mut server = Server::new(&Job { name: "job", universe_size: 9, hosts: &hosts });
    let (near, far) = UnixStream::pair().unwrap();
    thread::spawn(move || {
        for line in BufReader::new(&far).lines().map(Result::unwrap) {
            let Ok(Request::Init(answer) | Request::Query(answer)) = server.handle(line.as_bytes(), 0) else {
                panic!("{line}")
            };
            assert!(answer.len() < 32 << 10);
            (&far).write_all(answer.as_bytes()).unwrap();
        }
    });
    let near: &UnixStream = Box::leak(Box::new(near));
    let client = Client::over_socket(near.as_fd(), 0, hosts.len() as u32).unwrap();
    assert!((0..).zip(hosts).all(|(rank, host)| client.host_of(rank) == host));
}

#[test]
fn a_dead_launcher_is_an_error() {
    let near: &UnixStream = Box::leak(Box::new(UnixStream::pair().unwrap().0));
    assert!(matches!(Client::over_socket(near.as_fd(), 0, 1), Err(Error::Lost(_))));
}

#[test]
fn a_long_refusal_is_cut_short() {
    let (near, far) = UnixStream::pair().unwrap();
    writeln!(&far, "cmd=response_to_init rc=1 msg={}", "a".repeat(10_000)).unwrap();
    let near: &UnixStream = Box::leak(Box::new(near));
    let message = Client::over_socket(near.as_fd(), 0, 1).err().unwrap().to_string();
    assert!(message.contains("rc=1 msg=aaa") && message.len() < 200, "{message}");
}

#[test]
fn a_failing_abort_code_never_becomes_success() {
    assert_eq!([0, 7, 256, -1, 263].map(abort_status), [0, 7, 1, 255, 7]);
}
