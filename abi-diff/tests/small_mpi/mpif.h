! Comments may say PARAMETER (MPI_NOTHING=1)
      INTEGER MPI_STATUS_SIZE
      PARAMETER (MPI_STATUS_SIZE=3)
      INTEGER, PARAMETER :: MPI_MAX_NAME =                              &
     &  128-1
      COMMON /MPIPRIV1/ MPI_BOTTOM
