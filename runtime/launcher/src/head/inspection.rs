//! Surveying every host's ranks, for `weft inspect` and at the time limit.

use std::collections::BTreeSet;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::Sender;
use std::time::Duration;

use weft_debugger::survey::{Detail, Survey, channel};

use super::{Alarm, Event, Head, start_thread};
use crate::protocol::Order;

/// How long a host may take to answer.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(3);

/// Who wants a survey.
pub enum Requester {
    Client(UnixStream),
    /// A client on another host, whose proxy keeps the connection.
    Host(usize),
    TimeLimit,
}

/// A survey that is being gathered. Those who ask for one meanwhile share its answer.
#[derive(Default)]
pub struct Inspection {
    requesters: Vec<Requester>,
    awaited: BTreeSet<usize>,
    survey: Survey,
}

/// Accepts requests from `weft inspect`. If the socket cannot be had, the job runs all the same.
pub fn listen(events: Sender<Event>) {
    let Ok(listener) = channel::listen(channel::SURVEYS) else { return };
    while let Ok(client) = channel::accept(&listener) {
        if client.is_some_and(|client| events.send(Event::Asked(Requester::Client(client))).is_err()) {
            return;
        }
    }
}

impl Head {
    /// Asks every host for a survey, unless one is being gathered.
    pub(super) fn inspect(&mut self, requester: Requester) {
        self.inspection.requesters.push(requester);
        if self.inspection.requesters.len() == 1 {
            self.inspection.awaited =
                (0..self.hosts.len()).filter(|host| !self.hosts[*host].is_over).collect();
            self.tell_all(Order::Survey);
            self.set_alarm(
                if self.inspection.awaited.is_empty() { Duration::ZERO } else { ANSWER_TIMEOUT },
                Alarm::EndInspection,
            );
        }
    }

    pub(super) fn take_survey(&mut self, host: usize, survey: Survey) {
        if self.inspection.awaited.remove(&host) {
            self.inspection.survey.add(survey);
            if self.inspection.awaited.is_empty() {
                self.set_alarm(Duration::ZERO, Alarm::EndInspection);
            }
        }
    }

    /// Answers the requesters with what has come, and names the hosts that did not answer.
    pub(super) fn end_inspection(&mut self) {
        let Inspection { requesters, awaited, mut survey } = std::mem::take(&mut self.inspection);
        survey
            .problems
            .extend(awaited.iter().map(|host| format!("{} did not answer", self.job.hosts[*host])));
        for requester in requesters {
            let survey = survey.clone();
            match requester {
                Requester::Client(client) => drop(start_thread(move || channel::answer(client, &survey))),
                Requester::Host(host) => self.tell(host, Order::Surveyed(survey)),
                Requester::TimeLimit => {
                    for report in survey.reports() {
                        self.notify(&report.text(Detail::Screenful));
                    }
                    self.set_alarm(Duration::ZERO, Alarm::EndRanks);
                }
            }
        }
    }
}
