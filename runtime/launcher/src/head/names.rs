//! The job's published names. A spawned world has none of its own: it asks the rank that started it.

use std::collections::VecDeque;
use std::io::{self, BufRead};
use std::sync::mpsc::Sender;

use weft_pmi::{NameRequest, NameTable};

use super::{Event, Head};
use crate::process::write_all;
use crate::protocol::Order;

/// The name service's table, and the requests that are not answered yet.
#[derive(Default)]
pub struct Names {
    table: NameTable,
    /// The ranks that wait for the parent's answers, which come in order.
    waiting: VecDeque<u32>,
}

impl Head {
    pub(super) fn take_name_request(&mut self, rank: u32, line: &str) {
        self.names.waiting.push_back(rank);
        if self.job.parent_port.is_some() {
            tell_parent(&format!("{line}\n"));
        } else if let Ok(request) = NameRequest::parse(line.as_bytes()) {
            let answer = self.names.table.answer(&request);
            self.pass_on_name_answer(request.answer_line(answer));
        }
    }

    pub(super) fn pass_on_name_answer(&mut self, line: String) {
        if let Some(rank) = self.names.waiting.pop_front() {
            self.tell(self.job.host_of_rank[rank as usize] as usize, Order::Answer { rank, line });
        }
    }
}

/// Reads the answers of the rank that spawned this job, and reports when it has gone.
pub fn listen_to_parent(events: Sender<Event>) {
    for line in io::stdin().lock().lines().map_while(Result::ok) {
        let _ = events.send(Event::NameAnswer(line + "\n"));
    }
    let _ = events.send(Event::Orphaned);
}

/// Writes to the rank that spawned this job, whose socket is standard input.
pub fn tell_parent(line: &str) {
    // A parent that has gone is noticed where its answers are read.
    let _ = write_all(rustix::stdio::stdin(), line.as_bytes());
}
