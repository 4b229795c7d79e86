// The symbols that the MPICH ABI exports beside its procedures. Each variable holds a pointer.

#[unsafe(no_mangle)]
pub static MPI_UNWEIGHTED: &c_int = &crate::views::WEIGHT_SENTINELS[0];
#[unsafe(no_mangle)]
pub static MPI_WEIGHTS_EMPTY: &c_int = &crate::views::WEIGHT_SENTINELS[1];
#[unsafe(no_mangle)]
pub static MPI_T_PVAR_ALL_HANDLES: usize = crate::tools::ALL_HANDLES;
