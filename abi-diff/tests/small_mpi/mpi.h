#ifndef MPI_H_INCLUDED
#define MPI_H_INCLUDED 1
#include <stdint.h>

#define VENDOR_VERSION "1.0"
#define MPI_VERSION 4
#define MPI_Fint int
typedef long MPI_Aint;
typedef int MPI_Comm;
typedef struct vendor_info *MPI_Info;
typedef struct vendor_status { int length; int MPI_SOURCE; int MPI_TAG; } MPI_Status;

#define VENDOR_LONGEST_NAME 128
#define MPI_MAX_NAME (VENDOR_LONGEST_NAME - 1)
#define MPI_ANY_SOURCE (-2)
#define MPI_COMM_WORLD ((MPI_Comm)0x44000000)
#define MPI_IN_PLACE ((void *)-1)
#define MPI_FORMAT "%ld"
#define MPI_INFO_ENV (&vendor_environment)
#define MPI_INFO_NULL ((MPI_Info)NULL)
#define MPI_NEEDS_STDIO EOF
#define MPI_UNWEIGHTED vendor_unweighted
#define MPI_DUP_FN vendor_duplicate
#define MPI_Comm_c2f(comm) (MPI_Fint)(comm)
enum { MPI_THREAD_SINGLE, MPI_THREAD_FUNNELED, MPI_UNDEFINED = -32766 };

extern struct vendor_info vendor_environment;
extern int *vendor_unweighted;
extern MPI_Fint *MPI_F_STATUS_IGNORE;
int vendor_duplicate(void);
int MPI_Barrier(MPI_Comm comm);
int MPI_Recv(void *buffer, int64_t count, MPI_Status *status);
#endif
