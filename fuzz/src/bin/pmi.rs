//! What ranks and launchers say to each other. The first byte chooses who hears the rest.
#![no_main]

use std::os::fd::{AsRawFd, BorrowedFd};

use rustix::net::{Shutdown, shutdown};
use weft_fuzz::{assert_brief, within_memory};
use weft_pmi::checkpoint::Line;
use weft_pmi::spawn::{Ended, Spawn};
use weft_pmi::{Client, Job, NameRequest, NameTable, Request, Server, mapping};

const HEARERS: &[fn(&[u8])] = &[server, client, process_mapping, spawner, checkpoint_line];

fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split_inclusive(|byte| *byte == b'\n')
}

/// Every answer is one line, and a request to the name service can be passed on.
fn server(bytes: &[u8]) {
    let job = Job { name: "job", universe_size: 4, hosts: &[0, 0, 1] };
    let mut server = Server::new(&job).with_spawn_info(Some(b"port"), &[7; 100]);
    let mut names = NameTable::default();
    for line in lines(bytes) {
        let answer = match server.handle(line, 0) {
            Ok(
                Request::Init(answer)
                | Request::Resume(answer)
                | Request::Query(answer)
                | Request::Finalize(answer),
            ) => answer,
            Ok(Request::Session(_)) => continue,
            Ok(Request::Barrier) => {
                server.take_new_entries();
                server.end_barrier();
                continue;
            }
            Ok(Request::Lookup(key)) => {
                server.learn(key, vec![Server::universe_entry(&[1, 2])]);
                let Ok(Request::Query(answer)) = server.handle(line, 0) else { panic!("it asks again") };
                answer
            }
            Ok(Request::Names(request)) => {
                assert_eq!(NameRequest::parse(request.line().as_bytes()).unwrap(), request);
                request.answer_line(names.answer(&request))
            }
            Ok(Request::WillAbort(_) | Request::Abort(_)) => return,
            Err(error) => return assert_brief(&error),
        };
        assert!(answer.starts_with("cmd=") && answer.find('\n') == Some(answer.len() - 1), "{answer:?}");
    }
}

/// Whatever a launcher answers, a rank that starts knows a host for every rank.
fn client(bytes: &[u8]) {
    const SIZE: u32 = 3;
    // This kind of socket gives one answer to each read. Few and short ones leave room for all the requests.
    let (launcher, socket) = Line::pair().unwrap();
    lines(bytes).take(40).for_each(|line| launcher.send(&line[..line.len().min(1200)]));
    shutdown(&launcher, Shutdown::Write).unwrap();
    let converse = || {
        // SAFETY: the client is dropped before the socket.
        let mut client = Client::over_socket(unsafe { BorrowedFd::borrow_raw(socket.as_raw_fd()) }, 1, SIZE)?;
        assert!((0..SIZE).all(|rank| client.host_of(rank) <= rank) && client.universe_size() >= SIZE);
        client.put("key", b"value")?;
        client.barrier()?;
        assert!(client.get(0, "key")?.len() + client.universe()?.len() <= bytes.len() / 2);
        client.ask_names(&NameRequest::Lookup { service: "service".into() })?;
        client.finalize()?;
        client.resume()
    };
    converse().unwrap_or_else(|error| assert_brief(&error));
}

/// All ranks are placed or none, and any placement survives being written.
fn process_mapping(bytes: &[u8]) {
    let Some((&size @ 1.., text)) = bytes.split_first() else { return };
    let parsed = mapping::parse(&String::from_utf8_lossy(text), size.into());
    assert!(parsed.as_ref().is_none_or(|hosts| hosts.len() == size.into()));
    let hosts = parsed.unwrap_or_else(|| mapping::number_hosts(bytes));
    assert_eq!(mapping::parse(&mapping::format(&hosts), hosts.len() as u32), Some(hosts));
}

fn spawner(bytes: &[u8]) {
    match Spawn::read(bytes) {
        Ok(spawn) => {
            assert!(spawn.programs.iter().all(|program| !program.command.is_empty()));
            assert_eq!(Spawn::read(spawn.lines().as_bytes()).unwrap(), spawn);
        }
        Err(error) => assert_brief(&error),
    }
    if let Ok(ended) = Ended::parse(bytes) {
        assert_eq!(Ended::parse(ended.line().as_bytes()).unwrap(), ended);
    }
}

fn checkpoint_line(bytes: &[u8]) {
    let (rank, launcher) = Line::pair().unwrap();
    let launcher = Line::from(launcher);
    rank.send(bytes);
    if let Some(word) = launcher.next_word() {
        rank.say(&word);
        assert_eq!(launcher.next_word(), Some(word));
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choice, bytes)) = input.split_first() else { return };
    within_memory(1, || HEARERS[usize::from(choice) % HEARERS.len()](bytes));
});
