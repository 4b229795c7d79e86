//! A host's part in `weft inspect`.

use std::os::unix::net::{UnixListener, UnixStream};

use weft_debugger::survey::{Process, Survey, channel, observe, ranks_here};

/// The agent is an ancestor of its ranks, and of the worlds that they spawn here, so even Yama lets it read them.
pub fn survey(host: &str) -> Survey {
    let agent = Process(std::process::id());
    observe(&ranks_here(|process| process.lineage().any(|above| above == agent)), host)
}

/// Those on this host who wait for the head's survey.
pub struct Callers {
    pub listener: UnixListener,
    waiting: Vec<UnixStream>,
}

impl Callers {
    pub fn listen() -> Option<Callers> {
        let listener = channel::listen(channel::SURVEYS)
            .ok()
            .filter(|listener| listener.set_nonblocking(true).is_ok())?;
        Some(Callers { listener, waiting: Vec::new() })
    }

    /// Whether the caller may know.
    pub fn admit(&mut self) -> bool {
        channel::accept(&self.listener).ok().flatten().map(|caller| self.waiting.push(caller)).is_some()
    }

    pub fn answer(&mut self, survey: &Survey) {
        self.waiting.drain(..).for_each(|caller| channel::answer(caller, survey));
    }
}
