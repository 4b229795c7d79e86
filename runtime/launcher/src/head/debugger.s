// The MPIR interface's symbols, and their types in DWARF 4. A debugger cannot read a variable without its type.
// The types are in sections of their own, which get DWARF's names once the rest of the program has been stripped.

.pushsection .text
.balign 4
.globl MPIR_Breakpoint
.type MPIR_Breakpoint, %function
MPIR_Breakpoint: ret
.size MPIR_Breakpoint, . - MPIR_Breakpoint
.popsection

// Each has its number, its tag, whether it has children, and pairs of an attribute and its form.
.pushsection .mpir_abbrev, "R", %progbits
.byte 1, 0x11, 1,  0x03, 0x08,  0x13, 0x0b,  0, 0                            // unit: name, language
.byte 2, 0x24, 0,  0x03, 0x08,  0x3e, 0x0b,  0x0b, 0x0b,  0, 0               // number: name, encoding, size
.byte 3, 0x0f, 0,  0x49, 0x13,  0, 0                                         // pointer: type
.byte 4, 0x13, 1,  0x0b, 0x0b,  0, 0                                         // structure: size
.byte 5, 0x0d, 0,  0x03, 0x08,  0x49, 0x13,  0x38, 0x0b,  0, 0               // member: name, type, offset
.byte 6, 0x16, 0,  0x03, 0x08,  0x49, 0x13,  0, 0                            // typedef: name, type
.byte 7, 0x34, 0,  0x03, 0x08,  0x49, 0x13,  0x3f, 0x19,  0x02, 0x18,  0, 0  // variable: name, type, global, place
.byte 0
.popsection

.macro mpir_typed kind, name, of
    .byte \kind
    .asciz "\name"
    .long .Lmpir_\of - .Lmpir_unit
.endm

.macro mpir_variable name, of, bytes
    .pushsection .bss
    .balign \bytes
    .globl \name
    .type \name, %object
    .size \name, \bytes
    \name: .zero \bytes
    .popsection
    mpir_typed 7, \name, \of
    .byte 9, 0x03  // so many bytes, of which the first says that an address follows
    .quad \name
.endm

.pushsection .mpir_info, "R", %progbits
.Lmpir_unit:
    .long .Lmpir_end - .Lmpir_unit - 4
    .short 4; .long 0; .byte 8  // the version, where the table above starts, and an address's size
    .byte 1; .asciz "MPIR"; .byte 0x0c  // in C
.Lmpir_int:
    .byte 2; .asciz "int"; .byte 5, 4
.Lmpir_char:
    .byte 2; .asciz "char"; .byte 6, 1
.Lmpir_string:
    .byte 3; .long .Lmpir_char - .Lmpir_unit
.Lmpir_fields:
    .byte 4, 24
    mpir_typed 5, host_name, string; .byte 0
    mpir_typed 5, executable_name, string; .byte 8
    mpir_typed 5, pid, int; .byte 16
    .byte 0
.Lmpir_descriptor:
    mpir_typed 6, MPIR_PROCDESC, fields
.Lmpir_table:
    .byte 3; .long .Lmpir_descriptor - .Lmpir_unit
    mpir_variable MPIR_proctable, table, 8
.irp name, proctable_size, being_debugged, debug_state, i_am_starter, partial_attach_ok
    mpir_variable MPIR_\name, int, 4
.endr
    .byte 0
.Lmpir_end:
.popsection
