AC_INIT([sum], [1])
AM_INIT_AUTOMAKE([foreign no-dependencies])
AC_PROG_CC
AC_PROG_CXX
AC_PROG_FC
LT_INIT([disable-static])
AC_ARG_WITH([pkg-config], [], [
  PKG_CHECK_MODULES([MPI_C], [mpi-c])
  PKG_CHECK_MODULES([MPI_CXX], [mpi-cxx])
  PKG_CHECK_MODULES([MPI_FORT], [mpi-fort])
])
# Projects that link Fortran from C read the libraries from the compiler's verbose output.
AC_FC_LIBRARY_LDFLAGS
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
