//! What a rank and the `mpiexec` that it starts for a new world say to each other, on that one's standard input.
//!
//! The rank sends a [`Spawn`]. The launcher then passes on its ranks' name requests, each of which the rank answers,
//! and says last how the world [`Ended`]. If the rank hangs up, the launcher ends the world.

use std::io::BufRead;

use crate::Result;
use crate::wire::{Message, from_hex, malformed, to_hex};

/// The only argument of that `mpiexec`.
pub const FLAG: &str = "--weft-spawn";

/// A request to start a job.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Spawn {
    pub programs: Vec<Program>,
    /// Where the new world finds its parents.
    pub port: Vec<u8>,
    /// What Weft's launcher told the rank about the hosts. Under any other it is empty.
    pub universe: Vec<u8>,
    pub universe_size: u32,
    /// How many slots are taken beyond those that `universe` knows of.
    pub busy: u32,
}

/// One program of a job that is to be spawned.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Program {
    pub command: Vec<Vec<u8>>,
    pub count: u32,
    pub app_number: u32,
    /// Info keys and their values.
    pub hints: Vec<[Vec<u8>; 2]>,
}

/// How a spawned job ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Ended {
    pub status: u8,
    /// Why it failed. It is empty if every rank ended well.
    pub reason: String,
}

fn list<'a>(items: impl IntoIterator<Item = &'a Vec<u8>>) -> String {
    items.into_iter().map(|item| to_hex(item) + ",").collect()
}

fn bytes(message: Message, name: &str) -> Result<Vec<u8>> {
    message.field(name).and_then(from_hex).ok_or_else(|| malformed(name.as_bytes()))
}

fn items(message: Message, name: &str) -> Result<Vec<Vec<u8>>> {
    let items = message.field(name).and_then(|text| text.split_terminator(',').map(from_hex).collect());
    items.ok_or_else(|| malformed(name.as_bytes()))
}

impl Spawn {
    pub fn lines(&self) -> String {
        let program = |Program { command, count, app_number, hints }: &Program| {
            let command = list(command);
            let hints = list(hints.as_flattened());
            format!("cmd=program count={count} appnum={app_number} command={command} hints={hints}\n")
        };
        let Spawn { programs, port, universe, universe_size, busy } = self;
        let programs: String = programs.iter().map(program).collect();
        let port = to_hex(port);
        let universe = to_hex(universe);
        format!("{programs}cmd=spawn port={port} universe={universe} size={universe_size} busy={busy}\n")
    }

    pub fn read(mut source: impl BufRead) -> Result<Spawn> {
        let mut programs = Vec::new();
        loop {
            let mut line = Vec::new();
            source.read_until(b'\n', &mut line)?;
            let message = Message::parse(&line)?;
            if message.command != "program" {
                let port = bytes(message, "port")?;
                let universe = bytes(message, "universe")?;
                let universe_size = message.required("size")?;
                let busy = message.required("busy")?;
                return Ok(Spawn { programs, port, universe, universe_size, busy });
            }
            let command = items(message, "command")?;
            let hints = items(message, "hints")?;
            let ([_, ..], (hints, [])) = (&command[..], hints.as_chunks()) else {
                return Err(malformed(&line));
            };
            programs.push(Program {
                command,
                count: message.required("count")?,
                app_number: message.required("appnum")?,
                hints: hints.into(),
            });
        }
    }
}

impl Ended {
    pub fn line(&self) -> String {
        format!("cmd=ended status={} reason={}\n", self.status, to_hex(self.reason.as_bytes()))
    }

    pub fn parse(line: &[u8]) -> Result<Ended> {
        let message = Message::parse(line)?;
        let reason = String::from_utf8_lossy(&bytes(message, "reason")?).into();
        Ok(Ended { status: message.required("status")?, reason })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_words_survive_and_a_cut_request_is_refused() {
        let command = [&b"./a b"[..], b"", b":", b"\n,\xff", b""].map(Vec::from).into();
        let program = Program { command, count: 3, app_number: 7, hints: vec![["wdir".into(), "".into()]] };
        let spawn = Spawn { programs: vec![program; 2], port: "p".into(), busy: 2, ..Spawn::default() };
        let lines = spawn.lines();
        assert_eq!(Spawn::read(lines.as_bytes()).unwrap(), spawn);
        assert!((0..lines.len() - 2).all(|len| Spawn::read(&lines.as_bytes()[..len]).is_err()));
    }

    #[test]
    fn a_program_needs_a_name_and_a_hint_needs_a_value() {
        let read = |words: &str| {
            Spawn::read(
                format!("cmd=program count=1 appnum=0 {words}\n{}", Spawn::default().lines()).as_bytes(),
            )
        };
        assert!(read("command=61, hints=61,62,").is_ok());
        assert!(read("command= hints=").is_err() && read("command=61, hints=61,").is_err());
    }
}
