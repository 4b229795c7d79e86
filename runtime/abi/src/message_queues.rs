//! The MPI Forum's message-queue interface, with padb's collective state. A debugger loads this library into itself,
//! from one thread, and these functions read a rank through its callbacks.

use std::ffi::{CStr, c_char, c_int, c_long, c_ulong, c_void};
use std::sync::OnceLock;

use weft_debugger::records::{COLLECTIVES, Form, Text};
use weft_debugger::{Communicator, Memory, Message, Queue, Snapshot, Unreadable};

const OK: c_int = 0;
const NO_INFORMATION: c_int = 1;
const END_OF_LIST: c_int = 2;
const FIRST_OWN_CODE: c_int = 100;
const ERRORS: [&CStr; 4] = [
    c"the program does not use Weft",
    c"the process's memory cannot be read",
    c"the process has not started MPI",
    c"the process uses another release of Weft",
];
/// The interface's three classes of operation, in the order of their numbers, each with the queues that belong to it.
const CLASSES: [&[Queue]; 3] =
    [&[Queue::Send, Queue::SynchronousSend], &[Queue::Receive], &[Queue::Unexpected]];

/// The debugger's opaque pointer to an image or a process.
type Opaque = *mut c_void;
type Unused = usize;

/// The interface's `mqs_basic_callbacks`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct BasicCallbacks {
    allocation_and_text: [Unused; 4],
    put_image_info: unsafe extern "C" fn(Opaque, *mut ImageCallbacks),
    get_image_info: unsafe extern "C" fn(Opaque) -> *mut ImageCallbacks,
    put_process_info: unsafe extern "C" fn(Opaque, *mut Target),
    get_process_info: unsafe extern "C" fn(Opaque) -> *mut Target,
}

/// The start of the interface's `mqs_image_callbacks`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ImageCallbacks {
    sizes_and_functions: [Unused; 2],
    find_symbol: unsafe extern "C" fn(Opaque, *const c_char, *mut c_ulong) -> c_int,
}

/// The start of the interface's `mqs_process_callbacks`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ProcessCallbacks {
    get_global_rank: Unused,
    get_image: unsafe extern "C" fn(Opaque) -> Opaque,
    fetch_data: unsafe extern "C" fn(Opaque, c_ulong, c_int, *mut c_void) -> c_int,
}

/// The interface's `mqs_communicator`.
#[repr(C)]
pub struct RawCommunicator {
    unique_id: c_ulong,
    local_rank: c_long,
    size: c_long,
    name: Text,
}

/// The interface's `mqs_pending_operation`.
#[repr(C)]
#[derive(Default)]
pub struct RawOperation {
    status: c_int,
    desired_local_rank: c_long,
    desired_global_rank: c_long,
    tag_wild: c_int,
    desired_tag: c_long,
    desired_length: c_long,
    system_buffer: c_int,
    buffer: c_ulong,
    actual_local_rank: c_long,
    actual_global_rank: c_long,
    actual_tag: c_long,
    actual_length: c_long,
    extra_text: [Text; 5],
}

/// The state that is kept for one debugged process: its last snapshot, and the places of the two iterators.
pub struct Target {
    process: Opaque,
    callbacks: ProcessCallbacks,
    communicators: Vec<Communicator>,
    current: usize,
    operations: std::vec::IntoIter<Message>,
}

static BASIC: OnceLock<BasicCallbacks> = OnceLock::new();

impl Memory for Target {
    fn read(&self, address: u64, into: &mut [u8]) -> bool {
        // SAFETY: the debugger writes at most the given number of bytes, and no table is longer than an `int` counts.
        unsafe {
            (self.callbacks.fetch_data)(self.process, address, into.len() as c_int, into.as_mut_ptr().cast())
                == OK
        }
    }
}

/// Looks up the address of the records' root in an image.
fn root_in(image: Opaque) -> Option<u64> {
    let mut address = 0;
    // SAFETY: an image's info is what `mqs_setup_image` put there, and the callback gets a string and a place.
    let found = unsafe {
        ((BASIC.get()?.get_image_info)(image).as_ref()?.find_symbol)(
            image,
            c"weft_debug_root".as_ptr(),
            &mut address,
        )
    };
    (found == OK).then_some(address)
}

impl Target {
    fn refresh(&mut self) -> c_int {
        // SAFETY: the process is the debugger's own.
        let Some(root) = root_in(unsafe { (self.callbacks.get_image)(self.process) }) else {
            return FIRST_OWN_CODE;
        };
        match Snapshot::read(self, root) {
            Ok(snapshot) => {
                self.communicators = snapshot.communicators;
                OK
            }
            Err(Unreadable::Memory) => FIRST_OWN_CODE + 1,
            Err(Unreadable::NotStarted) => FIRST_OWN_CODE + 2,
            Err(Unreadable::Version(_)) => FIRST_OWN_CODE + 3,
        }
    }

    fn go_to(&mut self, position: usize) -> c_int {
        self.current = position;
        if position < self.communicators.len() { OK } else { END_OF_LIST }
    }
}

fn with_target(process: Opaque, work: impl FnOnce(&mut Target) -> c_int) -> c_int {
    // SAFETY: a process's info is what `mqs_setup_process` put there, and the debugger makes one call at a time.
    BASIC
        .get()
        .and_then(|basic| unsafe { (basic.get_process_info)(process).as_mut() })
        .map_or(NO_INFORMATION, work)
}

fn with_communicator(process: Opaque, work: impl FnOnce(&Communicator) -> c_int) -> c_int {
    with_target(process, |target| target.communicators.get(target.current).map_or(NO_INFORMATION, work))
}

#[unsafe(no_mangle)]
pub extern "C" fn mqs_setup_basic_callbacks(callbacks: &BasicCallbacks) {
    BASIC.get_or_init(|| *callbacks);
}

#[unsafe(no_mangle)]
pub extern "C" fn mqs_version_string() -> *const c_char {
    concat!("Weft ", env!("CARGO_PKG_VERSION"), " message queues\0").as_ptr().cast()
}

#[unsafe(no_mangle)]
pub extern "C" fn mqs_version_compatibility() -> c_int {
    2
}

#[unsafe(no_mangle)]
pub extern "C" fn mqs_dll_taddr_width() -> c_int {
    size_of::<c_ulong>() as c_int
}

#[unsafe(no_mangle)]
pub extern "C" fn mqs_dll_error_string(code: c_int) -> *const c_char {
    ERRORS.get(code.wrapping_sub(FIRST_OWN_CODE) as usize).unwrap_or(&c"there is no such error").as_ptr()
}

#[unsafe(no_mangle)]
pub extern "C" fn mqs_setup_image(image: Opaque, callbacks: &ImageCallbacks) -> c_int {
    let Some(basic) = BASIC.get() else { return NO_INFORMATION };
    // SAFETY: the image is the debugger's own, and it only keeps the pointer.
    unsafe { (basic.put_image_info)(image, Box::into_raw(Box::new(*callbacks))) };
    OK
}

#[unsafe(no_mangle)]
pub extern "C" fn mqs_image_has_queues(image: Opaque, message: &mut *const c_char) -> c_int {
    *message = std::ptr::null();
    root_in(image).map_or(FIRST_OWN_CODE, |_| OK)
}

#[unsafe(no_mangle)]
pub extern "C" fn mqs_destroy_image_info(_: Option<Box<ImageCallbacks>>) {}

#[unsafe(no_mangle)]
pub extern "C" fn mqs_setup_process(process: Opaque, callbacks: &ProcessCallbacks) -> c_int {
    let Some(basic) = BASIC.get() else { return NO_INFORMATION };
    let callbacks = *callbacks;
    let communicators = Vec::new();
    let operations = Default::default();
    let target = Box::new(Target { process, callbacks, communicators, current: 0, operations });
    // SAFETY: the process is the debugger's own, and it only keeps the pointer.
    unsafe { (basic.put_process_info)(process, Box::into_raw(target)) };
    OK
}

#[unsafe(no_mangle)]
pub extern "C" fn mqs_process_has_queues(process: Opaque, message: &mut *const c_char) -> c_int {
    *message = std::ptr::null();
    with_target(process, Target::refresh)
}

#[unsafe(no_mangle)]
pub extern "C" fn mqs_destroy_process_info(_: Option<Box<Target>>) {}

#[unsafe(no_mangle)]
pub extern "C" fn mqs_update_communicator_list(process: Opaque) -> c_int {
    with_target(process, Target::refresh)
}

#[unsafe(no_mangle)]
pub extern "C" fn mqs_setup_communicator_iterator(process: Opaque) -> c_int {
    with_target(process, |target| target.go_to(0))
}

#[unsafe(no_mangle)]
pub extern "C" fn mqs_next_communicator(process: Opaque) -> c_int {
    with_target(process, |target| target.go_to(target.current + 1))
}

#[unsafe(no_mangle)]
pub extern "C" fn mqs_get_communicator(process: Opaque, into: &mut RawCommunicator) -> c_int {
    with_communicator(process, |comm| {
        let size = comm.local.size() as c_long;
        let name = Text::of(comm.name.as_bytes());
        // padb cannot read an id whose top bit is set, and the lowest never is.
        *into = RawCommunicator { unique_id: comm.id >> 1, local_rank: comm.rank.into(), size, name };
        OK
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn mqs_get_comm_group(process: Opaque, world_ranks: *mut c_int) -> c_int {
    with_communicator(process, |comm| {
        for (place, rank) in comm.local.iter().enumerate() {
            // SAFETY: the debugger gives room for the size that `mqs_get_communicator` reported.
            unsafe { world_ranks.add(place).write(rank as c_int) };
        }
        OK
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn mqs_get_comm_coll_state(
    process: Opaque,
    kind: c_int,
    count: &mut c_int,
    active: &mut c_int,
) -> c_int {
    with_communicator(process, |comm| {
        let Some(name) = COLLECTIVES.get(kind as usize) else { return NO_INFORMATION };
        let (entered, left) = comm.calls(name, Form::Blocking);
        (*count, *active) = (entered as c_int, (entered > left).into());
        OK
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn mqs_setup_operation_iterator(process: Opaque, class: c_int) -> c_int {
    with_target(process, |target| {
        let (Some(comm), Some(queues)) =
            (target.communicators.get(target.current), CLASSES.get(class as usize))
        else {
            return NO_INFORMATION;
        };
        let messages = comm.messages.iter().filter(|message| queues.contains(&message.queue));
        target.operations = Vec::from_iter(messages.cloned()).into_iter();
        OK
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn mqs_next_operation(process: Opaque, into: &mut RawOperation) -> c_int {
    with_target(process, |target| {
        let (Some(comm), Some(message)) =
            (target.communicators.get(target.current), target.operations.next())
        else {
            return END_OF_LIST;
        };
        let number = |value: Option<u32>| value.map_or(-1, c_long::from);
        let local = number(message.other);
        let global = number(comm.world_rank(&message));
        let tag = number(message.tag);
        let length = message.bytes as c_long;
        *into = RawOperation {
            desired_local_rank: local,
            desired_global_rank: global,
            tag_wild: message.tag.is_none().into(),
            desired_tag: tag,
            desired_length: length,
            system_buffer: (message.queue == Queue::Unexpected).into(),
            buffer: message.buffer,
            actual_local_rank: local,
            actual_global_rank: global,
            actual_tag: tag,
            actual_length: length,
            ..RawOperation::default()
        };
        OK
    })
}
