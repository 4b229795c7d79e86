! Files' handles, error handlers and representations. It runs on 2 ranks.
#include "face.h"

module subroutines
  use face
  use, intrinsic :: iso_c_binding
  implicit none
  integer(MPI_ADDRESS_KIND), parameter :: wide = 2_MPI_ADDRESS_KIND**40
  HANDLE(MPI_File) :: file
  integer :: handled = MPI_SUCCESS
contains
  subroutine note_error(failed, code)
    HANDLE(MPI_File) :: failed
    integer :: code
    if (failed == file) handled = code
  end subroutine

  ! The file holds each integer in 8 bytes, with the state added.
#if defined(USE_MPI_F08)
  subroutine widen(user_address, datatype, count, stored_address, position, state, code)
    type(c_ptr), value :: user_address, stored_address
    integer, pointer :: user(:)
    integer(8), pointer :: stored(:)
#else
  subroutine widen(user, datatype, count, stored, position, state, code)
    integer :: user(*)
    integer(8) :: stored(*)
#endif
    HANDLE(MPI_Datatype) :: datatype
    integer :: count, code
    integer(MPI_OFFSET_KIND) :: position
    integer(MPI_ADDRESS_KIND) :: state
#if defined(USE_MPI_F08)
    call c_f_pointer(user_address, user, [position + count])
    call c_f_pointer(stored_address, stored, [count])
#endif
    stored(1:count) = user(position + 1:position + count) + state
    code = merge(MPI_SUCCESS, MPI_ERR_TYPE, datatype == MPI_INTEGER)
  end subroutine

  subroutine eight_bytes(datatype, extent, state, code)
    HANDLE(MPI_Datatype) :: datatype
    integer(MPI_ADDRESS_KIND) :: extent, state
    integer :: code
    extent = 8
    code = merge(MPI_SUCCESS, MPI_ERR_ARG, state == wide)
  end subroutine
end module

program files
  use subroutines
  implicit none
  integer(MPI_OFFSET_KIND), parameter :: far = 2_MPI_OFFSET_KIND**33, zero = 0
  integer(MPI_OFFSET_KIND) :: displacement
  integer(8) :: stored(4)
  character(len=MPI_MAX_DATAREP_STRING) :: name
  HANDLE(MPI_Errhandler) :: handler
  HANDLE(MPI_Datatype) :: etype, filetype
#if defined(MPICH_4_0) && defined(USE_MPI)
  external :: MPI_CONVERSION_FN_NULL
#endif

  call start()
  call MPI_File_open(MPI_COMM_WORLD, 'no such folder/data', MPI_MODE_RDONLY, MPI_INFO_NULL, file, ierror)
  call check(ierror == MPI_ERR_NO_SUCH_FILE .and. file == MPI_FILE_NULL, 'a missing file')
  call get_command_argument(0, name)
  call MPI_File_open(MPI_COMM_WORLD, trim(name) // '.data  ', &
                     MPI_MODE_RDWR + MPI_MODE_CREATE + MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, file, ierror)
  call check(ierror == MPI_SUCCESS, 'opening')

  call MPI_Register_datarep('widened', MPI_CONVERSION_FN_NULL, widen, eight_bytes, wide, ierror)
  call MPI_File_set_view(file, far, MPI_INTEGER, MPI_INTEGER, 'widened', MPI_INFO_NULL, ierror)
  call MPI_File_get_view(file, displacement, etype, filetype, name, ierror)
  call check(displacement == far .and. etype == MPI_INTEGER .and. name == 'widened', 'the view')
  call MPI_File_write_ordered(file, [1, 2] + 2 * rank, 2, MPI_INTEGER, MPI_STATUS_IGNORE, ierror)
  call MPI_File_sync(file, ierror)

  ! With no conversion function, the bytes are read as they are.
  call MPI_File_set_view(file, far, MPI_INTEGER8, MPI_INTEGER8, 'widened', MPI_INFO_NULL, ierror)
  call MPI_File_read_at_all(file, zero, stored, 4, MPI_INTEGER8, MPI_STATUS_IGNORE, ierror)
  call check(ierror == MPI_SUCCESS .and. all(stored == [1, 2, 3, 4] + wide), 'the converted data')

  call MPI_File_create_errhandler(note_error, handler, ierror)
  call MPI_File_set_errhandler(file, handler, ierror)
  call MPI_File_seek(file, zero - 1, MPI_SEEK_SET, ierror)
  call check(handled == MPI_ERR_ARG, 'the error handler')
  call MPI_File_close(file, ierror)
  call check(file == MPI_FILE_NULL, 'closing')
  call finish()
end program
