/* Linked into a program that does no inexact arithmetic of its own, this makes every floating-point exception fatal.
 * Where the processor cannot trap, the flags tell at the end. */
#define _GNU_SOURCE
#include <fenv.h>
#include <stdio.h>
#include <unistd.h>

static int traps;

__attribute__((constructor)) static void trap(void) {
    feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(FE_ALL_EXCEPT);
    traps = fegetexcept();
}

__attribute__((destructor)) static void check(void) {
    if (!fetestexcept(FE_ALL_EXCEPT) && fegetexcept() == traps && fegetround() == FE_TONEAREST) return;
    fprintf(stderr, "floating-point flags %#x, traps %#x\n", fetestexcept(FE_ALL_EXCEPT), fegetexcept());
    _exit(1);
}
