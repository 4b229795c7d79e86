struct vendor_info { char padding[512]; } vendor_environment;
int *vendor_unweighted;
int *MPI_F_STATUS_IGNORE;
int mpipriv1_[1];
void vendor_duplicate(void) {}
void MPI_Barrier(void) {}
void MPI_Recv(void) {}
void mpi_recv_(void) {}
void mpi_recv_f08ts_(void) {}
void MPI_Recv_f08(void) {}
void leaked_helper(void) {}
void MPI_Undeclared(void) {}
void buffer(void) {}
