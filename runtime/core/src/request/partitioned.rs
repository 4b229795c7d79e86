//! The calls on the partitions of a started request. `comm/partitioned.rs` makes such requests.

use std::rc::Rc;

use super::{Progress, RequestId};
use crate::activity::Partitions;
use crate::{Engine, Result, ensure, error};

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
                self.notify(&partitions.all_ready);
            }
            Ok(())
        });
        self.progress();
        marked.map_err(|error| self.blame(id, error))
    }

    pub fn has_arrived(&self, id: RequestId, partition: usize) -> Result<bool> {
        self.partitions(id, false, partition).map_err(|error| self.blame(id, error))?;
        let has_arrived = self.look(|| (self.progress_of(id) != Progress::Pending).then_some(())).is_some();
        if self.progress_of(id) == Progress::Complete {
            self.epilogues_of(id).iter().for_each(|epilogue| epilogue());
        }
        Ok(has_arrived)
    }
}
