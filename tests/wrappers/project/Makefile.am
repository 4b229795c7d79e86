bin_PROGRAMS = sum-c sum-cpp sum-f90
lib_LTLIBRARIES = libshared-c.la libshared-cpp.la libshared-f90.la

sum_c_SOURCES = sum.c
sum_c_CFLAGS = $(MPI_C_CFLAGS)
sum_c_LDADD = $(MPI_C_LIBS)
sum_cpp_SOURCES = sum.cpp
sum_cpp_CXXFLAGS = $(MPI_CXX_CFLAGS)
sum_cpp_LDADD = $(MPI_CXX_LIBS)
sum_f90_SOURCES = sum.f90
sum_f90_FCFLAGS = $(MPI_FORT_CFLAGS)
sum_f90_LDADD = $(MPI_FORT_LIBS)

libshared_c_la_SOURCES = sum.c
libshared_c_la_CFLAGS = $(MPI_C_CFLAGS)
libshared_c_la_LIBADD = $(MPI_C_LIBS)
libshared_cpp_la_SOURCES = sum.cpp
libshared_cpp_la_CXXFLAGS = $(MPI_CXX_CFLAGS)
libshared_cpp_la_LIBADD = $(MPI_CXX_LIBS)
libshared_f90_la_SOURCES = sum.f90
libshared_f90_la_FCFLAGS = $(MPI_FORT_CFLAGS)
libshared_f90_la_LIBADD = $(MPI_FORT_LIBS)
