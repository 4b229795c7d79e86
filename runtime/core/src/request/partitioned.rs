//! Partitioned communication. The data goes as one message once every partition is ready.
//!
//! Such requests pair up in the order in which they are made, not started. So each sender at once sends its
//! receiver the name of a context of their own, on which every later start is matched.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::{Activity, Progress, RequestId};
use crate::comm::{Comm, Lane};
use crate::engine::until;
use crate::messaging::{Envelope, Pattern};
use crate::{Engine, Rank, Result, Span, Status, ensure, error};

pub struct Partitions {
    is_send: bool,
    ready: RefCell<Vec<bool>>,
    missing: Cell<usize>,
}

impl Partitions {
    fn new(is_send: bool, count: usize) -> Rc<Partitions> {
        Rc::new(Partitions { is_send, ready: RefCell::new(vec![false; count]), missing: Cell::new(count) })
    }

    fn reset(&self) {
        self.ready.borrow_mut().fill(false);
        self.missing.set(self.ready.borrow().len());
    }
}

impl Comm {
    fn partitioned(
        self: &Rc<Comm>,
        partitions: Rc<Partitions>,
        start: impl Fn() -> Activity + 'static,
    ) -> RequestId {
        let id = self.engine.persistent(self.clone(), move || Ok(start()));
        self.engine.with_extras(id, |extras| extras.partitions = Some(partitions));
        id
    }

    pub fn partitioned_send(self: &Rc<Comm>, span: Span, count: usize, to: Rank, tag: i32) -> RequestId {
        let (comm, partitions) = (self.clone(), Partitions::new(true, count));
        let Rank::Of(to) = to else { return self.partitioned(partitions, || Activity::Sent) };
        let (peer, channel) = (self.others().peer(to), self.engine.fresh_name());
        let introduction = Envelope { context: self.context(Lane::Partitioned), source: self.rank, tag };
        let name = Span::from_bytes(&channel.to_le_bytes());
        let sent = self.engine.messaging.borrow_mut().send(peer, introduction, &name, false);
        drop(self.engine.pending(sent));
        self.partitioned(partitions.clone(), move || {
            partitions.reset();
            let (engine, partitions, span) = (comm.engine.clone(), partitions.clone(), span.clone());
            comm.task(async move {
                until(|| partitions.missing.get() == 0).await;
                let sent = engine.messaging.borrow_mut().send(
                    peer,
                    Envelope { context: channel, ..introduction },
                    &span,
                    false,
                );
                engine.pending(sent).await;
                Status::EMPTY.into()
            })
        })
    }

    pub fn partitioned_receive(self: &Rc<Comm>, span: Span, count: usize, from: Rank, tag: i32) -> RequestId {
        let partitions = Partitions::new(false, count);
        let Rank::Of(from) = from else { return self.partitioned(partitions, || Activity::FromNobody) };
        let (comm, engine, name) = (self.clone(), self.engine.clone(), Span::zeroed(8));
        let pattern = Pattern::new(self.context(Lane::Partitioned), Some(from), Some(tag));
        let introduction = engine.messaging.borrow_mut().receive(pattern, name.clone());
        let owner = engine.clone();
        let introduced = engine.spawn(async move { owner.pending(Some(introduction)).await.completion() });
        self.partitioned(partitions, move || {
            let (owner, introduced, name, span) =
                (engine.clone(), introduced.clone(), name.clone(), span.clone());
            comm.task(async move {
                until(|| introduced.borrow().is_some()).await;
                let mut channel = [0; 8];
                name.read(0, &mut channel);
                let data = owner
                    .messaging
                    .borrow_mut()
                    .receive(Pattern::new(u64::from_le_bytes(channel), None, None), span);
                owner.pending(Some(data)).await.completion()
            })
        })
    }
}

impl Engine {
    fn partitions(&self, id: RequestId, is_send: bool, partition: usize) -> Result<Rc<Partitions>> {
        let partitions =
            self.with_extras(id, |extras| extras.partitions.clone()).filter(|it| it.is_send == is_send);
        let wanted = if is_send { "send" } else { "receive" };
        let partitions =
            partitions.ok_or_else(|| error!(Request, "the request is not a partitioned {wanted}"))?;
        let count = partitions.ready.borrow().len();
        ensure!(partition < count, Arg, "partition {partition} is not among the request's {count}");
        Ok(partitions)
    }

    pub fn mark_ready(&self, id: RequestId, ready: impl IntoIterator<Item = usize>) -> Result<()> {
        let marked = ready.into_iter().try_for_each(|partition| {
            let partitions = self.partitions(id, true, partition)?;
            match self.progress_of(id) {
                Progress::Inactive => return Err(error!(Request, "the request is not started")),
                Progress::Complete => return Ok(()),
                Progress::Pending => {}
            }
            let was_ready = std::mem::replace(&mut partitions.ready.borrow_mut()[partition], true);
            ensure!(!was_ready, Arg, "partition {partition} is ready already");
            partitions.missing.set(partitions.missing.get() - 1);
            if partitions.missing.get() == 0 {
                // A staged buffer only now holds what is to be sent.
                self.with_extras(id, |extras| extras.prologues.clone())
                    .iter()
                    .for_each(|prologue| prologue());
            }
            Ok(())
        });
        self.note_event();
        self.progress();
        marked.map_err(|error| error.on(self.comm_of(id).as_ref()))
    }

    pub fn has_arrived(&self, id: RequestId, partition: usize) -> Result<bool> {
        self.partitions(id, false, partition).map_err(|error| error.on(self.comm_of(id).as_ref()))?;
        let has_arrived = self.look(|| (self.progress_of(id) != Progress::Pending).then_some(())).is_some();
        if self.progress_of(id) == Progress::Complete {
            self.epilogues_of(id).iter().for_each(|epilogue| epilogue());
        }
        Ok(has_arrived)
    }
}
