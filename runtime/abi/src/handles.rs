//! Maps handles to objects. A predefined handle is the ABI's constant. Any other is a table index below a tag for its
//! kind, so it fits an `int` in every ABI, and a handle of the wrong kind is told from a right one.

use std::rc::Rc;

use weft_core::attributes::Keyval;
use weft_core::comm::{Claimed, Comm};
use weft_core::datatype::Datatype;
use weft_core::errhandler::{Action, Errhandler};
use weft_core::file::File;
use weft_core::op::{Builtin, Function, Op};
use weft_core::window::Window;
use weft_core::{Group, HandleIndex, Info, Result, Session, ensure};

use crate::constants::*;
use crate::process::process;
use crate::table::Table;

const INDEX_BITS: u32 = 26;
/// The bit that marks a handle as not predefined. It means "direct" in MPICH's scheme, and leaves the handle positive
/// where C's handles are pointers.
const USER: u32 = if cfg!(abi = "mpich") { 1 << 31 } else { 1 << 30 };
pub const REQUEST_TAG: u32 = 0xb;

/// Makes the handle for a table index.
#[inline(always)]
pub fn tagged(tag: u32, index: u32) -> Result<Handle> {
    ensure!(
        index >> INDEX_BITS == 0,
        NoMemory,
        "more than {} objects of one kind exist; free some",
        1 << INDEX_BITS
    );
    Ok((USER | tag << INDEX_BITS | index) as Handle)
}

/// Returns the table index in a handle, if the handle has this tag.
#[inline(always)]
pub fn untagged(tag: u32, handle: Handle) -> Option<u32> {
    let index = handle ^ (USER | tag << INDEX_BITS) as Handle;
    (index >> INDEX_BITS == 0).then_some(index as u32)
}

/// A kind of object that the program refers to by handle.
pub trait Object: Sized + 'static {
    const TAG: u32;
    const NULL: Handle;
    /// The predefined objects' names and handles. They fill the table's first places, and are never released.
    const PREDEFINED: &[(&str, Handle)];

    /// Returns the table index of a predefined handle.
    fn predefined(handle: Handle) -> Option<u32>;
    /// Returns the object's own record of its table index, which is empty while the program holds no handle.
    fn index(&self) -> &HandleIndex;
    fn table() -> &'static Table<Self>;

    /// Returns the table index that a handle of this kind names.
    #[inline(always)]
    fn place_of(handle: Handle) -> Option<u32> {
        match untagged(Self::TAG, handle) {
            Some(index) if index as usize >= Self::PREDEFINED.len() => Some(index),
            _ => Self::predefined(handle),
        }
    }

    #[inline(always)]
    fn find(handle: Handle) -> Option<Rc<Self>> {
        Self::at(Self::place_of(handle)?)
    }

    /// Runs `look` on an object without taking a reference. It must run none of the program's callbacks, since the
    /// table is borrowed.
    #[inline(always)]
    fn peek<T>(handle: Handle, look: impl FnOnce(&Self) -> Option<T>) -> Option<T> {
        look(&Self::table().0.try_borrow().ok()?.get(Self::place_of(handle)?)?.0)
    }

    #[inline(always)]
    fn at(index: u32) -> Option<Rc<Self>> {
        Self::table().get(index)
    }

    /// Returns the handle for a table index, or the null handle for `None`.
    fn handle_at(index: Option<u32>) -> Handle {
        let user = |index| tagged(Self::TAG, index).unwrap_or(Self::NULL);
        index.map_or(Self::NULL, |index| {
            Self::PREDEFINED.get(index as usize).map_or_else(|| user(index), |it| it.1)
        })
    }

    fn predefined_name(&self) -> Option<&'static str> {
        Some(Self::PREDEFINED.get(self.index().get()? as usize)?.0)
    }

    /// Gives the user one more handle, equal to any that is held already.
    fn hand_out(self: Rc<Self>) -> Result<Handle> {
        let mut table = Self::table().0.borrow_mut();
        let index = self.index().get().unwrap_or_else(|| table.insert((self.clone(), 0)));
        self.index().set(Some(index));
        table[index].1 += 1;
        tagged(Self::TAG, index).map(|_| Self::handle_at(Some(index)))
    }

    fn has_one_handle(&self) -> bool {
        self.index().get().is_some_and(|index| Self::table().0.borrow()[index].1 == 1)
    }

    /// Releases one of the program's handles, and returns the null handle.
    fn take_back(&self) -> Handle {
        if let Some(index) = self.index().get().filter(|index| *index as usize >= Self::PREDEFINED.len()) {
            let mut table = Self::table().0.borrow_mut();
            table[index].1 -= 1;
            if table[index].1 == 0 {
                self.index().set(None);
                table.remove(index);
            }
        }
        Self::NULL
    }

    /// Makes the predefined objects of this kind, each from its name and its handle.
    fn predefine(make: impl Fn(&str, Handle) -> Rc<Self>) {
        for (name, handle) in Self::PREDEFINED {
            let object = make(name, *handle);
            let index = Self::table().0.borrow_mut().insert((object.clone(), 1));
            object.index().set(Some(index));
        }
    }
}

/// Makes the predefined objects that need no engine, unless that has been done.
pub fn prepare() {
    if process().prepared.replace(true) {
        return;
    }
    Group::predefine(|_, _| Group::consecutive(0..0, None));
    Datatype::predefine(|name, _| Datatype::named(name).expect("the core knows every predefined datatype"));
    Info::predefine(|_, _| Rc::default());
    Op::predefine(|_, handle| Op::new(Function::Builtin(builtin(handle))));
    Errhandler::predefine(|_, handle| {
        Rc::new(Errhandler::new(if handle == MPI_ERRORS_RETURN { Action::Return } else { Action::Abort }))
    });
}

fn builtin(op: Handle) -> Builtin {
    match op {
        MPI_MAX => Builtin::Max,
        MPI_MIN => Builtin::Min,
        MPI_SUM => Builtin::Sum,
        MPI_PROD => Builtin::Product,
        MPI_LAND => Builtin::LogicalAnd,
        MPI_LOR => Builtin::LogicalOr,
        MPI_LXOR => Builtin::LogicalXor,
        MPI_BAND => Builtin::BitAnd,
        MPI_BOR => Builtin::BitOr,
        MPI_BXOR => Builtin::BitXor,
        MPI_MAXLOC => Builtin::MaxLocation,
        MPI_MINLOC => Builtin::MinLocation,
        MPI_REPLACE => Builtin::Replace,
        _ => Builtin::NoOp,
    }
}

macro_rules! objects {
    ($($type:ty: $table:ident, $tag:literal, $null:expr, $predefined:expr, $find:expr;)*) => {$(
        impl Object for $type {
            const TAG: u32 = $tag;
            const NULL: Handle = $null;
            const PREDEFINED: &[(&str, Handle)] = $predefined;
            #[inline(always)]
            fn predefined(handle: Handle) -> Option<u32> { $find(handle) }
            fn index(&self) -> &HandleIndex { &self.handle }
            #[inline(always)]
            fn table() -> &'static Table<Self> { &process().$table }
        }
    )*};
}

objects! {
    Comm: comms, 0x1, MPI_COMM_NULL, PREDEFINED_COMM, predefined_comm;
    Group: groups, 0x2, MPI_GROUP_NULL, PREDEFINED_GROUP, predefined_group;
    Datatype: datatypes, 0x3, MPI_DATATYPE_NULL, PREDEFINED_DATATYPE, predefined_datatype;
    File: files, 0x4, MPI_FILE_NULL, &[], |_| None;
    Errhandler: errhandlers, 0x5, MPI_ERRHANDLER_NULL, PREDEFINED_ERRHANDLER, predefined_errhandler;
    Op: ops, 0x6, MPI_OP_NULL, PREDEFINED_OP, predefined_op;
    Info: infos, 0x7, MPI_INFO_NULL, PREDEFINED_INFO, predefined_info;
    Window: windows, 0x8, MPI_WIN_NULL, &[], |_| None;
    Keyval: keyvals, 0x9, MPI_KEYVAL_INVALID, &[], |_| None;
    Claimed: messages, 0xc, MPI_MESSAGE_NULL, &[], |_| None;
    Session: sessions, 0xe, MPI_SESSION_NULL, &[], |_| None;
}

/// One function for each kind of parameter that a call frees. Each releases the handle, and returns the null handle.
pub mod release {
    use weft_core::request::RequestId;

    use super::*;

    fn object(object: Rc<impl Object>) -> Handle {
        object.take_back()
    }

    macro_rules! released {
        ($($kind:ident: $type:ty),*) => { $(pub fn $kind(it: Rc<$type>) -> Handle { object(it) })* };
    }

    released!(comm: Comm, group: Group, datatype: Datatype, errhandler: Errhandler, op: Op, info: Info, session: Session);

    released!(win: Window, file: File);

    pub fn message(message: Option<Rc<Claimed>>) -> Handle {
        message.map_or(MPI_MESSAGE_NULL, object)
    }

    pub fn request(_: RequestId) -> Handle {
        MPI_REQUEST_NULL
    }
}
