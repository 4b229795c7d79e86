// What debuggers look up by name.

#[unsafe(no_mangle)]
pub static mut weft_debug_root: std::mem::MaybeUninit<weft_debugger::records::Root> = std::mem::MaybeUninit::zeroed();
#[unsafe(no_mangle)]
pub static mut MPIR_dll_name: [u8; crate::debuggers::LONGEST_PATH] = [0; _];
/// Nothing waits for it, since `mpiexec` holds the ranks; debuggers set it all the same.
#[unsafe(no_mangle)]
pub static mut MPIR_debug_gate: c_int = 0;

// Draws the message-queue interface out of the archive with the rest.
#[used]
static MESSAGE_QUEUES: extern "C" fn() -> c_int = crate::message_queues::mqs_version_compatibility;
