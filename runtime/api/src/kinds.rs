//! The kinds of parameter, which say what a parameter means. A kind's name is also the name of the function that checks
//! and decodes it, or encodes it, in the C edge; its class is what a language binding needs to know.

/// One of C's integer types: `int`, or the `MPI_` type of that name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Width {
    Int,
    Fint,
    Aint,
    Count,
    Offset,
}

/// The type of a parameter, in no particular language.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// An integer, with its types in the ordinary form and in the large-count form.
    Integer(Width, Width),
    Logical,
    /// A position in an array, which Fortran counts from one.
    Index,
    /// Three integers: first, last and stride.
    Range,
    /// Integers, or one of the sentinels `MPI_UNWEIGHTED` and `MPI_WEIGHTS_EMPTY`.
    Weights,
    Double,
    /// A handle of type `MPI_<name>`.
    Handle(&'static str),
    /// A status, by its C type.
    Status(&'static str),
    /// Memory of any type.
    Buffer,
    /// An address that MPI hands back through a `void *` parameter.
    Pointer,
    String,
    /// An array of strings or of lists of them, by the stars of its elements in C.
    Strings(&'static str),
    /// A function of type `MPI_<name>`.
    Callback(&'static str),
    /// A callback whose large-count form has its own type.
    CountingCallback(&'static str),
    /// A word that MPI keeps for the caller: an attribute's value or a callback's state.
    Opaque,
    /// A handle or an enumeration of `MPI_T`, by its C type.
    Tool(&'static str, Width),
    /// Part of C's command line, by its C type; other languages leave it out.
    CommandLine(&'static str),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Kind {
    pub name: &'static str,
    pub class: Class,
    pub passing: Passing,
}

/// How the C edge hands a parameter to the procedure's body.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Passing {
    /// Inputs are decoded into arguments, and outputs are encoded from the body's result.
    Value,
    /// It is passed as for `Value`, and checked against the call's communicator.
    RankInComm,
    /// The body gets a view of the caller's memory, whatever the direction.
    View,
    /// The body does not get it.
    Ignored,
}

use Class::*;
use Passing::*;
use Width::{Aint, Count, Fint, Int, Offset};

const INT: Class = Integer(Int, Int);

/// Every kind, grouped by class and passing.
const GROUPS: &[(Class, Passing, &[&str])] = &[
    (INT, Value, &["int", "int_or_undefined", "length", "length_or_undefined", "small_count", "dimensions"]),
    (INT, Value, &["rank", "tag", "tag_or_any", "color", "split_type", "comparison", "topology", "keyval"]),
    (INT, Value, &["thread_level", "combiner", "order", "distribution", "distribution_block", "typeclass"]),
    (INT, RankInComm, &["destination", "source", "root", "member"]),
    (Integer(Fint, Fint), Value, &["fint"]),
    (Integer(Int, Count), Value, &["count", "count_or_undefined", "extent_count", "offset", "size"]),
    (Integer(Int, Aint), Value, &["displacement"]),
    (Integer(Aint, Count), Value, &["byte_offset", "byte_size"]),
    (Integer(Aint, Aint), Value, &["address"]),
    (Integer(Count, Count), Value, &["large_count", "large_count_or_undefined", "large_offset"]),
    (Integer(Offset, Offset), Value, &["file_offset", "view_displacement"]),
    (INT, Value, &["amode", "whence"]),
    (INT, Value, &["assertions", "lock_type", "target", "target_element"]),
    (Integer(Int, Aint), Value, &["disp_unit"]),
    (Integer(Aint, Aint), Value, &["window_size"]),
    (Logical, Value, &["logical"]),
    (Index, Value, &["index"]),
    (Range, Value, &["range"]),
    (Weights, View, &["weights"]),
    (Double, Value, &["double"]),
    (Handle("Comm"), Value, &["comm", "comm_or_null", "leaders_comm"]),
    (Handle("Comm"), Ignored, &["any_comm"]),
    (Handle("Datatype"), Value, &["datatype", "datatype_or_null"]),
    (Handle("Errhandler"), Value, &["errhandler"]),
    (Handle("File"), Value, &["file", "file_or_null"]),
    (Handle("Group"), Value, &["group"]),
    (Handle("Info"), Value, &["info", "info_or_null", "roots_info"]),
    (Handle("Info"), Ignored, &["any_info"]),
    (Handle("Message"), Value, &["message"]),
    (Handle("Op"), Value, &["op"]),
    (Handle("Request"), Value, &["request", "request_or_null"]),
    (Handle("Request"), View, &["requests"]),
    (Handle("Session"), Value, &["session"]),
    (Handle("Win"), Value, &["win", "win_or_null"]),
    (Status("MPI_Status"), View, &["status"]),
    (Status("MPI_Fint"), View, &["fortran_status"]),
    (Status("MPI_F08_status"), View, &["f08_status"]),
    (Buffer, View, &["buffer", "bytes", "data", "partitioned", "attached"]),
    (Buffer, View, &["operand", "blocks", "blocks_v", "blocks_w", "shares"]),
    (Buffer, View, &["file_data", "vote"]),
    (Buffer, View, &["element", "exposed"]),
    (Pointer, Value, &["pointer", "detached"]),
    (String, Value, &["string", "roots_string"]),
    (Strings("*"), View, &["argument_list", "commands"]),
    (Strings("**"), View, &["argument_lists"]),
    (INT, View, &["error_codes"]),
    (Opaque, Value, &["attribute", "extra_state"]),
    (CountingCallback("User_function"), Value, &["user_function"]),
    (Callback("Comm_errhandler_function"), Value, &["comm_errhandler_function"]),
    (Callback("Session_errhandler_function"), Value, &["session_errhandler_function"]),
    (Callback("Comm_copy_attr_function"), Value, &["comm_copy_attr_function"]),
    (Callback("Comm_delete_attr_function"), Value, &["comm_delete_attr_function"]),
    (Callback("Type_copy_attr_function"), Value, &["type_copy_attr_function"]),
    (Callback("Type_delete_attr_function"), Value, &["type_delete_attr_function"]),
    (Callback("File_errhandler_function"), Value, &["file_errhandler_function"]),
    (CountingCallback("Datarep_conversion_function"), Value, &["datarep_conversion_function"]),
    (Callback("Datarep_extent_function"), Value, &["datarep_extent_function"]),
    (Callback("Win_copy_attr_function"), Value, &["win_copy_attr_function"]),
    (Callback("Win_delete_attr_function"), Value, &["win_delete_attr_function"]),
    (Callback("Win_errhandler_function"), Value, &["win_errhandler_function"]),
    (Callback("Copy_function"), Value, &["copy_function"]),
    (Callback("Delete_function"), Value, &["delete_function"]),
    (Callback("Grequest_query_function"), Value, &["grequest_query_function"]),
    (Callback("Grequest_free_function"), Value, &["grequest_free_function"]),
    (Callback("Grequest_cancel_function"), Value, &["grequest_cancel_function"]),
    (Tool("MPI_T_enum", Aint), Value, &["enumeration"]),
    (Tool("MPI_T_cvar_handle", Aint), Value, &["cvar_handle"]),
    (Tool("MPI_T_pvar_handle", Aint), Value, &["pvar_handle"]),
    (Tool("MPI_T_pvar_session", Aint), Value, &["pvar_session"]),
    (Tool("MPI_T_event_registration", Aint), Value, &["registration"]),
    (Tool("MPI_T_event_instance", Aint), Value, &["instance"]),
    (Tool("MPI_T_cb_safety", Int), Value, &["safety"]),
    (Tool("MPI_T_source_order", Int), Value, &["source_order"]),
    (Integer(Count, Count), Value, &["ticks"]),
    (String, View, &["text"]),
    (INT, Ignored, &["text_length"]),
    (INT, View, &["element_count"]),
    (Handle("Datatype"), View, &["element_types"]),
    (Integer(Aint, Aint), View, &["element_offsets"]),
    (Buffer, View, &["value"]),
    (Buffer, Ignored, &["any_object"]),
    (Callback("T_event_cb_function"), Value, &["event_function"]),
    (Callback("T_event_free_cb_function"), Value, &["event_free_function"]),
    (Callback("T_event_dropped_cb_function"), Value, &["event_dropped_function"]),
    (CommandLine("int *"), Ignored, &["argc"]),
    (CommandLine("char ***"), Ignored, &["argv"]),
    (CommandLine("int "), Ignored, &["argument_count"]),
    (CommandLine("char **"), Ignored, &["arguments"]),
];

impl Class {
    /// Returns whether this is a handle that is a pointer even in the MPICH ABI, and so wider than Fortran's.
    pub fn is_wide_handle(self) -> bool {
        self == Handle("File")
    }
}

impl Kind {
    pub fn named(wanted: &str) -> Option<Kind> {
        GROUPS.iter().find_map(|&(class, passing, names)| {
            names.iter().find(|name| **name == wanted).map(|name| Kind { name, class, passing })
        })
    }

    /// Returns whether a procedure with such a parameter has a large-count form.
    pub fn widens(&self) -> bool {
        matches!(self.class, CountingCallback(_))
            || matches!(self.class, Integer(small, large) if small != large)
    }
}
