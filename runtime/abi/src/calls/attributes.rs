use std::ffi::c_int;
use std::rc::Rc;

use weft_core::attributes::{AttributeValue, CopyCallback, DeleteCallback, Holder, Keyval};
use weft_core::comm::Comm;
use weft_core::datatype::Datatype;
use weft_core::{HandleIndex, LARGEST_TAG, Result, error};

use crate::constants::*;
use crate::decode::Key;
use crate::handles::Object;
use crate::process::process;

fn user_key(key: Key, holder: Holder) -> Result<Rc<Keyval>> {
    match key {
        Key::User(keyval) if keyval.holder == holder => Ok(keyval),
        Key::User(_) => Err(error!(Keyval, "the key was made for another kind of object")),
        Key::Predefined(_) => Err(error!(Keyval, "a predefined key can only be read, from a communicator")),
    }
}

/// A freed key keeps its number for as long as an attribute has it.
fn retire(keyval: Option<Rc<Keyval>>) {
    let mut retired = process().retired_keyvals.borrow_mut();
    let keyval = keyval.filter(|new| !retired.iter().any(|old| Rc::ptr_eq(old, new)));
    retired.extend(keyval);
    // One reference is this list's and one the table's.
    retired.extract_if(.., |keyval| Rc::strong_count(keyval) == 2).for_each(|keyval| _ = keyval.take_back());
}

fn predefined(key: c_int) -> Option<AttributeValue> {
    let launcher = || process().job.get().map(|job| job.launcher());
    let value = match key {
        MPI_TAG_UB => LARGEST_TAG,
        MPI_HOST => MPI_PROC_NULL,
        MPI_IO => MPI_ANY_SOURCE,
        MPI_WTIME_IS_GLOBAL => 0,
        MPI_UNIVERSE_SIZE => launcher()?.universe_size() as i32,
        MPI_APPNUM => launcher()?.app_number()? as i32,
        _ => process().user_errors.borrow().last_code(),
    };
    let mut kept = process().predefined_attributes.borrow_mut();
    Some(AttributeValue::Integer(kept.entry((key, value)).or_insert_with(|| Rc::new(value)).clone()))
}

macro_rules! attribute_calls {
    ($($holder:ident: $create:ident, $free:ident, $set:ident, $get:ident, $delete:ident;)*) => {$(
        pub fn $create(copy: CopyCallback, delete: DeleteCallback) -> Result<Option<Rc<Keyval>>> {
            retire(None);
            Ok(Some(Rc::new(Keyval { handle: HandleIndex::default(), holder: Holder::$holder, copy, delete })))
        }

        pub fn $free(key: Key) -> Result<Option<Rc<Keyval>>> {
            retire(Some(user_key(key, Holder::$holder)?));
            Ok(None)
        }

        pub fn $set(holder: Rc<$holder>, key: Key, value: AttributeValue) -> Result<()> {
            holder.attributes.set(&holder.handle, user_key(key, Holder::$holder)?, value)
        }

        pub fn $get(holder: Rc<$holder>, key: Key) -> Result<(Option<AttributeValue>, bool)> {
            let value = match (key, Holder::$holder) {
                (Key::Predefined(key), Holder::Comm) => predefined(key),
                (key, kind) => holder.attributes.get(&user_key(key, kind)?),
            };
            Ok((value.clone(), value.is_some()))
        }

        pub fn $delete(holder: Rc<$holder>, key: Key) -> Result<()> {
            holder.attributes.delete(&holder.handle, &user_key(key, Holder::$holder)?)
        }
    )*};
}

attribute_calls! {
    Comm: comm_create_keyval, comm_free_keyval, comm_set_attr, comm_get_attr, comm_delete_attr;
    Datatype: type_create_keyval, type_free_keyval, type_set_attr, type_get_attr, type_delete_attr;
}
