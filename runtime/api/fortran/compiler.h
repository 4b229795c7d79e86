! The library reads the array descriptors of two compilers. Of these, gfortran passes
! some sections as temporaries that end with the call.
#if defined(__GFORTRAN__)
#define HAS_DESCRIPTORS 1
#define DESCRIBES_EVERY_SECTION .FALSE.
#define GFORTRAN_RELEASE __GNUC__
#elif defined(__flang__)
#define HAS_DESCRIPTORS 1
#define DESCRIBES_EVERY_SECTION .TRUE.
#define GFORTRAN_RELEASE 0
#else
#define HAS_DESCRIPTORS 0
#define DESCRIBES_EVERY_SECTION .FALSE.
#define GFORTRAN_RELEASE 0
#endif
