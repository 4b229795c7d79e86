cmake_minimum_required(VERSION 3.20)
project(sum C CXX Fortran)
find_package(MPI REQUIRED COMPONENTS C CXX Fortran)
# An installed program has only the library path that MPI's own flags give it.
set(CMAKE_SKIP_BUILD_RPATH ON)

add_executable(sum-c sum.c)
target_link_libraries(sum-c MPI::MPI_C)
add_executable(sum-cpp sum.cpp)
target_link_libraries(sum-cpp MPI::MPI_CXX)
add_executable(sum-f90 sum.f90)
target_link_libraries(sum-f90 MPI::MPI_Fortran)

add_library(shared-c SHARED sum.c)
target_link_libraries(shared-c PRIVATE MPI::MPI_C)
add_library(shared-cpp SHARED sum.cpp)
target_link_libraries(shared-cpp PRIVATE MPI::MPI_CXX)
add_library(shared-f90 SHARED sum.f90)
target_link_libraries(shared-f90 PRIVATE MPI::MPI_Fortran)
