//! Reads and writes. Every form runs the one future here: at once, as a task, or in a split call's beginning.

use std::rc::Rc;

use super::agreement::{agree, from_first};
use super::pointers::natural;
use super::representation::Staged;
use super::routing::running_sum;
use super::{File, Transfer, View};
use crate::collective::Team;
use crate::datatype::Datatype;
use crate::request::{Activity, RequestId};
use crate::{Completion, Result, Span, Status, ensure, error};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Read,
    Write,
}

/// Where in the view an access begins.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    At(i64),
    Individual,
    /// At the shared pointer. In a collective access, the ranks follow one another in order.
    Shared,
}

/// The program's buffer in a read or a write.
pub struct Buffer {
    pub span: Span,
    pub datatype: Rc<Datatype>,
    /// The address as the user gave it, for the user's own conversion functions.
    pub address: usize,
}

/// One read or write.
pub struct Access {
    pub direction: Direction,
    pub place: Place,
    pub collective: bool,
    pub buffer: Buffer,
}

impl File {
    fn stage<'a>(&self, view: &'a View, access: &'a Access) -> Result<Staged<'a>> {
        self.mode.allow(access.direction)?;
        if access.place != Place::Shared {
            self.mode.allow_random_access()?;
        }
        let staged = Staged::new(&view.representation, &access.buffer, access.direction)?;
        let (len, unit) = (staged.bytes.len(), view.unit);
        ensure!(len.is_multiple_of(unit), Type, "{len} bytes are not a whole number of etypes of {unit}");
        Ok(staged)
    }

    /// Returns the first etype of the access, and moves its pointer past the last.
    async fn claim(&self, place: Place, etypes: u64, team: Option<Team<'_>>) -> Result<u64> {
        match (place, team) {
            (Place::At(offset), _) => natural("offset", offset),
            (Place::Individual, _) => Ok(self.pointer.replace(self.pointer.get().saturating_add(etypes))),
            (Place::Shared, None) => Ok(self.shared.advance(etypes).await),
            (Place::Shared, Some(team)) => {
                self.shared.settle().await;
                let (before, total) = running_sum(team, etypes).await;
                let advance = || Ok(self.shared.replace_pointer(self.shared.pointer().saturating_add(total)));
                Ok(from_first(team, advance).await?.saturating_add(before))
            }
        }
    }

    /// Returns the bytes of the buffer that were moved. In a collective access a rank whose own part is wrong goes
    /// on with none, so that the others are not left waiting and learn of the error.
    pub async fn perform(&self, access: &Access) -> Result<usize> {
        let call = access.collective.then(|| self.comm.next_call());
        let team = call.as_ref().map(|call| self.comm.team(call));
        let view = self.view();
        let storage = self.storage()?;
        let staged = self.stage(&view, access);
        let data = match &staged {
            Ok(staged) if !view.is_empty() => staged.bytes.clone(),
            _ => Span::EMPTY,
        };
        let first = self.claim(access.place, (data.len() / view.unit) as u64, team).await;
        let transfer = staged.as_ref().map_err(Clone::clone).and(first).and_then(|first| {
            let start = view.locate(first, data.len())?;
            Ok(Transfer { storage, view: view.clone(), direction: access.direction, start, data })
        });
        let moved = match team {
            Some(team) => self.transfer_collectively(team, transfer).await,
            None => self.transfer_independently(&transfer?).await,
        };
        let result = staged.and_then(|staged| staged.finish(moved?));
        match team {
            Some(team) => agree(team, result).await,
            None => result,
        }
    }

    async fn complete(&self, access: &Access) -> Completion {
        match self.perform(access).await {
            Ok(bytes) => Status { bytes, ..Status::EMPTY }.into(),
            Err(error) => Err(error).into(),
        }
    }

    pub fn run(&self, access: &Access) -> Completion {
        self.comm.engine.block_on(self.complete(access))
    }

    /// Starts a nonblocking access. One that has failed by the time this returns makes no request.
    pub fn start(self: Rc<File>, access: Access) -> Result<RequestId> {
        let comm = self.comm.clone();
        let outcome = comm.engine.spawn(async move { self.complete(&access).await });
        outcome.completion().map_or(Ok(()), Completion::result)?;
        Ok(comm.engine.request(Some(comm.clone()), Activity::Task(outcome)))
    }

    /// Begins a split collective, and does all its work. A failure is reported here and again at the end, which the
    /// program may leave out.
    pub fn begin(&self, access: &Access) -> Result<()> {
        ensure!(
            self.begun.borrow().as_ref().is_none_or(|(_, begun)| begun.error.is_some()),
            Io,
            "a split collective call has begun on this file; end it first"
        );
        let completion = self.run(access);
        self.begun.replace(Some((access.direction, completion.clone())));
        completion.result()
    }

    pub fn end(&self, direction: Direction) -> Result<Completion> {
        let begun = self.begun.borrow_mut().take_if(|(begun, _)| *begun == direction);
        begun
            .map(|(_, completion)| completion)
            .ok_or_else(|| error!(Io, "no such split collective call has begun"))
    }
}
