//! Partitioned communication. The data goes as one message once every partition is ready.
//!
//! Such requests pair up in the order in which they are made, not started. So each sender at once sends its
//! receiver the name of a context of their own, on which every later start is matched.

use std::rc::Rc;

use weft_protocol::{Envelope, Lane, Pattern};

use super::Comm;
use crate::activity::Partitions;
use crate::request::{Activity, RequestId};
use crate::words::{span_of, words_of};
use crate::{Completion, Rank, Span};

impl Comm {
    fn partitioned(
        self: &Rc<Comm>,
        partitions: Rc<Partitions>,
        start: impl Fn() -> Activity + 'static,
    ) -> RequestId {
        let id = self.persistent(move || Ok(start()));
        self.engine.with_extras(id, |extras| extras.partitions = Some(partitions));
        id
    }

    pub fn partitioned_send(self: &Rc<Comm>, span: Span, count: usize, to: Rank, tag: i32) -> RequestId {
        let partitions = Partitions::new(true, count);
        let Rank::Of(to) = to else { return self.partitioned(partitions, || Activity::Sent) };
        let peer = self.others().peer(to);
        let introduction = Envelope { context: self.context(Lane::Partitioned), source: self.rank, tag };
        let envelope = Envelope { context: self.engine.fresh_name(), ..introduction };
        let sent =
            self.engine.messaging.borrow_mut().send(peer, introduction, &span_of(&[envelope.context]), false);
        drop(self.engine.pending(sent));
        let comm = self.clone();
        self.partitioned(partitions.clone(), move || {
            partitions.reset();
            let (engine, partitions, span) = (comm.engine.clone(), partitions.clone(), span.clone());
            comm.task(async move {
                partitions.all_ready.until(|| partitions.missing.get() == 0).await;
                let sent = engine.messaging.borrow_mut().send(peer, envelope, &span, false);
                engine.pending(sent).await;
                Completion::EMPTY
            })
        })
    }

    pub fn partitioned_receive(self: &Rc<Comm>, span: Span, count: usize, from: Rank, tag: i32) -> RequestId {
        let partitions = Partitions::new(false, count);
        let Rank::Of(from) = from else { return self.partitioned(partitions, || Activity::FromNobody) };
        let name = span_of(&[0]);
        let pattern = Pattern::new(self.context(Lane::Partitioned), Some(from), Some(tag));
        let introduction = self.engine.messaging.borrow_mut().receive(pattern, name.clone());
        let engine = self.engine.clone();
        let introduced =
            self.engine.spawn(async move { engine.pending(Some(introduction)).await.completion() });
        let comm = self.clone();
        self.partitioned(partitions, move || {
            let (engine, introduced, name, span) =
                (comm.engine.clone(), introduced.clone(), name.clone(), span.clone());
            comm.task(async move {
                introduced.ended.until(|| introduced.is_done()).await;
                let pattern = Pattern::new(words_of(&name)[0], None, None);
                let data = engine.messaging.borrow_mut().receive(pattern, span);
                engine.pending(Some(data)).await.completion()
            })
        })
    }
}
