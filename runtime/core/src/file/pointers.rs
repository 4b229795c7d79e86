//! The calls that move the file pointers without moving data. Pointers count etypes.

use std::rc::Rc;

use super::agreement::{agree, from_first, require_same};
use super::{File, Mode, Representation, View};
use crate::datatype::Datatype;
use crate::{Result, error};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Whence {
    Start,
    Current,
    End,
}

pub(super) fn natural(name: &str, value: i64) -> Result<u64> {
    u64::try_from(value).map_err(|_| error!(Arg, "{name} is {value}; it must be zero or more"))
}

impl File {
    /// Sets the view. A displacement of `None` is where the shared pointer is. The old view stays if any rank fails.
    pub async fn set_view(
        &self,
        displacement: Option<i64>,
        types: [Rc<Datatype>; 2],
        representation: Result<Representation>,
    ) -> Result<()> {
        let call = self.comm.next_call();
        let team = self.comm.team(&call);
        let checked = representation.and_then(|representation| {
            let view = View::new(types, representation, self.mode.has(Mode::READ_ONLY))?;
            Ok((view, displacement.map(|bytes| natural("disp", bytes)).transpose()?))
        });
        self.shared.settle().await;
        let (mut view, displacement) = agree(team, checked).await?;
        let shared = from_first(team, || Ok(self.shared.replace_pointer(0))).await?;
        view.displacement = displacement.map_or_else(|| self.byte_offset(shared as i64), Ok)?;
        self.view.replace(Rc::new(view));
        self.pointer.set(0);
        Ok(())
    }

    pub fn byte_offset(&self, etypes: i64) -> Result<u64> {
        let view = self.view();
        Ok(view.offset_of(view.locate(natural("offset", etypes)?, 1)?))
    }

    fn sought(&self, current: u64, offset: i64, whence: Whence) -> Result<u64> {
        self.mode.allow_random_access()?;
        let origin = match whence {
            Whence::Start => 0,
            Whence::Current => current,
            Whence::End => self.view().etypes_within(self.size()?),
        };
        let sought = origin.checked_add_signed(offset).filter(|sought| *sought <= i64::MAX as u64);
        sought.ok_or_else(|| error!(Arg, "an offset of {offset} from etype {origin} lies outside the view"))
    }

    pub fn seek(&self, offset: i64, whence: Whence) -> Result<()> {
        self.pointer.set(self.sought(self.pointer.get(), offset, whence)?);
        Ok(())
    }

    pub fn position(&self) -> Result<u64> {
        self.mode.allow_random_access().map(|()| self.pointer.get())
    }

    pub async fn seek_shared(&self, offset: i64, whence: Whence) -> Result<()> {
        let call = self.comm.next_call();
        let team = self.comm.team(&call);
        self.shared.settle().await;
        require_same(team, "offset", offset as u64).await?;
        let seek = || Ok(self.shared.replace_pointer(self.sought(self.shared.pointer(), offset, whence)?));
        from_first(team, seek).await.map(drop)
    }

    pub async fn shared_position(&self) -> u64 {
        self.shared.advance(0).await
    }
}
