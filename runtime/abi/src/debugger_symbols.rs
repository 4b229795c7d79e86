// The symbols that debuggers look up by name, and that no code of the library refers to.

/// MPIR's flag that releases a rank. Nothing waits for it, since `mpiexec` holds the ranks; debuggers set it all the
/// same.
#[unsafe(no_mangle)]
pub static mut MPIR_debug_gate: c_int = 0;

// Draws the message-queue interface out of the archive with the rest.
#[used]
static MESSAGE_QUEUES: extern "C" fn() -> c_int = crate::message_queues::mqs_version_compatibility;
