//! Surveying every host's ranks, for `weft inspect` and at the time limit.

use std::collections::BTreeSet;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::Sender;
use std::time::Duration;

use weft_debugger::survey::{Detail, Survey, channel};

use super::console::Print;
use super::{Alarm, Event, Head, start_thread};
use crate::protocol::Order;

/// How long a host may take to answer.
const PATIENCE: Duration = Duration::from_secs(3);

pub enum Asker {
    Caller(UnixStream),
    /// A caller on another host, whose proxy keeps the connection.
    Host(usize),
    TimeLimit,
}

/// Those who ask while one is under way share its answer.
#[derive(Default)]
pub struct Inquiry {
    askers: Vec<Asker>,
    awaited: BTreeSet<usize>,
    survey: Survey,
}

/// If the socket cannot be had, the job runs all the same.
pub fn listen(events: Sender<Event>) {
    let Ok(listener) = channel::listen(channel::SURVEYS) else { return };
    while let Ok(caller) = channel::accept(&listener) {
        if caller.is_some_and(|caller| events.send(Event::Asked(Asker::Caller(caller))).is_err()) {
            return;
        }
    }
}

impl Head {
    pub(super) fn inquire(&mut self, asker: Asker) {
        self.inquiry.askers.push(asker);
        if self.inquiry.askers.len() == 1 {
            self.inquiry.awaited = (0..self.hosts.len()).filter(|host| !self.hosts[*host].is_over).collect();
            self.tell_all(Order::Survey);
            self.set_alarm(
                if self.inquiry.awaited.is_empty() { Duration::ZERO } else { PATIENCE },
                Alarm::EndInquiry,
            );
        }
    }

    pub(super) fn take_survey(&mut self, host: usize, survey: Survey) {
        if self.inquiry.awaited.remove(&host) {
            self.inquiry.survey.add(survey);
            if self.inquiry.awaited.is_empty() {
                self.set_alarm(Duration::ZERO, Alarm::EndInquiry);
            }
        }
    }

    pub(super) fn end_inquiry(&mut self) {
        let Inquiry { askers, awaited, mut survey } = std::mem::take(&mut self.inquiry);
        survey
            .problems
            .extend(awaited.iter().map(|host| format!("{} did not answer", self.job.hosts[*host])));
        for asker in askers {
            let survey = survey.clone();
            match asker {
                Asker::Caller(caller) => drop(start_thread(move || channel::answer(caller, &survey))),
                Asker::Host(host) => self.tell(host, Order::Surveyed { host, survey }),
                Asker::TimeLimit => {
                    for report in survey.reports() {
                        let _ = self
                            .prints
                            .send(Print::Line(format!("mpiexec: {}", report.text(Detail::Screenful))));
                    }
                    self.set_alarm(Duration::ZERO, Alarm::EndRanks);
                }
            }
        }
    }
}
