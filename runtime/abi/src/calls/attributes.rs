//! Keys and attributes of communicators, datatypes and windows.

use std::ffi::c_int;
use std::rc::Rc;

use weft_core::attributes::{AttributeValue, CopyCallback, DeleteCallback, Holder, Keyval};
use weft_core::comm::Comm;
use weft_core::datatype::Datatype;
use weft_core::window::{Flavor, Window};
use weft_core::{HandleIndex, LARGEST_TAG, Result, error};

use crate::constants::*;
use crate::decode::Key;
use crate::handles::Object;
use crate::process::process;

fn user_key(key: Key, holder: Holder) -> Result<Rc<Keyval>> {
    match key {
        Key::User(keyval) if keyval.holder == holder => Ok(keyval),
        Key::User(_) => Err(error!(Keyval, "the key was made for another kind of object")),
        Key::Predefined(..) => {
            Err(error!(Keyval, "a predefined key can only be read, from its own kind of object"))
        }
    }
}

/// Frees a key. It keeps its number for as long as an attribute has it.
fn retire(keyval: Rc<Keyval>) {
    let Some(index) = keyval.handle.get() else { return };
    drop(keyval);
    process().retired_keyvals.borrow_mut().insert(index);
    release_if_unused(index);
    sweep_retired();
}

fn release_if_unused(index: u32) {
    // One reference is the table's, and one is this function's.
    if let Some(keyval) = Keyval::at(index).filter(|keyval| Rc::strong_count(keyval) == 2) {
        keyval.take_back();
        process().retired_keyvals.borrow_mut().remove(&index);
    }
}

/// Releases freed keys whose attributes have since gone. Each call looks at the next few, so that its cost does not
/// grow with their number.
fn sweep_retired() {
    const KEYS_A_CALL: usize = 8;
    let start = process().next_retired_keyval.get();
    let next: Vec<u32> = {
        let retired = process().retired_keyvals.borrow();
        retired.range(start..).chain(retired.range(..start)).take(KEYS_A_CALL).copied().collect()
    };
    for index in next {
        release_if_unused(index);
        process().next_retired_keyval.set(index + 1);
    }
}

/// Returns a communicator's predefined attribute.
fn of_comm(_: &Comm, key: c_int) -> Option<AttributeValue> {
    let launcher = || process().job.get().map(|job| job.launcher());
    let value = match key {
        MPI_TAG_UB => LARGEST_TAG,
        MPI_HOST => MPI_PROC_NULL,
        MPI_IO => MPI_ANY_SOURCE,
        MPI_WTIME_IS_GLOBAL => 0,
        #[cfg(abi = "open-mpi")]
        MPI_FT => 0,
        MPI_UNIVERSE_SIZE => launcher()?.universe_size() as i32,
        MPI_APPNUM => launcher()?.app_number()? as i32,
        _ => process().user_errors.borrow().last_code(),
    };
    kept(key, value)
}

/// Returns a window's predefined attribute.
fn of_window(window: &Window, key: c_int) -> Option<AttributeValue> {
    let value = match (key, window.flavor) {
        (MPI_WIN_BASE, _) => return Some(AttributeValue::Pointer(window.own_part().address)),
        (MPI_WIN_SIZE, _) => return Some(AttributeValue::Address(window.size.clone())),
        (MPI_WIN_DISP_UNIT, _) => window.own_part().unit.try_into().unwrap_or(MPI_UNDEFINED),
        (MPI_WIN_MODEL, _) => MPI_WIN_UNIFIED,
        (_, Flavor::Create) => MPI_WIN_FLAVOR_CREATE,
        (_, Flavor::Allocate) => MPI_WIN_FLAVOR_ALLOCATE,
        (_, Flavor::Shared) => MPI_WIN_FLAVOR_SHARED,
        (_, Flavor::Dynamic) => MPI_WIN_FLAVOR_DYNAMIC,
    };
    kept(key, value)
}

fn of_datatype(_: &Datatype, _: c_int) -> Option<AttributeValue> {
    None
}

/// Returns an integer attribute whose address stays valid for the life of the process.
fn kept(key: c_int, value: c_int) -> Option<AttributeValue> {
    let mut kept = process().predefined_attributes.borrow_mut();
    Some(AttributeValue::Integer(kept.entry((key, value)).or_insert_with(|| Rc::new(value)).clone()))
}

macro_rules! attribute_calls {
    ($($holder:ident, $predefined:ident: $create:ident, $free:ident, $set:ident, $get:ident, $delete:ident;)*) => {$(
        pub fn $create(copy: CopyCallback, delete: DeleteCallback) -> Result<Option<Rc<Keyval>>> {
            sweep_retired();
            Ok(Some(Rc::new(Keyval { handle: HandleIndex::default(), holder: Holder::$holder, copy, delete })))
        }

        pub fn $free(key: Key) -> Result<Option<Rc<Keyval>>> {
            retire(user_key(key, Holder::$holder)?);
            Ok(None)
        }

        pub fn $set(holder: Rc<$holder>, key: Key, value: AttributeValue) -> Result<()> {
            holder.attributes.set(&holder.handle, user_key(key, Holder::$holder)?, value)
        }

        pub fn $get(holder: Rc<$holder>, key: Key) -> Result<(Option<AttributeValue>, bool)> {
            let value = match key {
                Key::Predefined(Holder::$holder, key) => $predefined(&holder, key),
                key => holder.attributes.get(&user_key(key, Holder::$holder)?),
            };
            Ok((value.clone(), value.is_some()))
        }

        pub fn $delete(holder: Rc<$holder>, key: Key) -> Result<()> {
            holder.attributes.delete(&holder.handle, &user_key(key, Holder::$holder)?)
        }
    )*};
}

attribute_calls! {
    Window, of_window: win_create_keyval, win_free_keyval, win_set_attr, win_get_attr, win_delete_attr;
    Comm, of_comm: comm_create_keyval, comm_free_keyval, comm_set_attr, comm_get_attr, comm_delete_attr;
    Datatype, of_datatype: type_create_keyval, type_free_keyval, type_set_attr, type_get_attr, type_delete_attr;
}
