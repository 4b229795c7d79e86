// The symbols that Open MPI's ABI exports beside its procedures and objects.

/// Records the C++ function of the thread's newest operation. `MPI::Op::Init` calls this right after it has made an
/// operation of `ompi_mpi_cxx_op_intercept`.
#[unsafe(no_mangle)]
pub extern "C" fn ompi_op_set_cxx_callback(_op: Handle, function: usize) {
    decode::NEWEST_CXX_FUNCTION.with_borrow(|place| place.store(function, std::sync::atomic::Ordering::Relaxed));
}
