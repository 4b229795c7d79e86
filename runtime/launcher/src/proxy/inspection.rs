//! A host's part in `weft inspect`.

use std::os::unix::net::{UnixListener, UnixStream};

use weft_debugger::survey::{Process, Survey, channel, observe, ranks_here};

/// Watches this host's ranks. The agent is an ancestor of them, and of the jobs that they spawn here, so even Yama lets
/// it read them.
pub fn survey(host: &str) -> Survey {
    let agent = Process(std::process::id());
    observe(&ranks_here(|process| process.lineage().any(|above| above == agent)), host)
}

/// The runs of `weft inspect` on this host that wait for the head's survey.
pub struct InspectClients {
    pub listener: UnixListener,
    waiting: Vec<UnixStream>,
}

impl InspectClients {
    pub fn listen() -> Option<InspectClients> {
        let listener = channel::listen(channel::SURVEYS)
            .ok()
            .filter(|listener| listener.set_nonblocking(true).is_ok())?;
        Some(InspectClients { listener, waiting: Vec::new() })
    }

    /// Accepts a client, and returns whether it may see the job.
    pub fn admit(&mut self) -> bool {
        let Ok(Some(client)) = channel::accept(&self.listener) else { return false };
        self.waiting.push(client);
        true
    }

    pub fn answer(&mut self, survey: &Survey) {
        self.waiting.drain(..).for_each(|client| channel::answer(client, survey));
    }
}
