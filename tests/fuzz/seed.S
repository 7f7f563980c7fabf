// A program that is never run, with unwind rules of each kind and a Go table.
    .cfi_sections .eh_frame, .debug_frame
    .text
    .globl _start
    .type _start, %function
_start:
    .cfi_startproc
    .skip 4
    .cfi_def_cfa 7, 16
    .cfi_offset 6, -16
    .cfi_remember_state
    .skip 4
    .cfi_register 3, 1
    .cfi_val_offset 12, -8
    .skip 4
    .cfi_restore_state
    .skip 4
    .cfi_endproc
    .size _start, 16

    .cfi_startproc
    .cfi_signal_frame
    // The frame's address, as a PLT works it out.
    .cfi_escape 0x0f, 11, 0x77, 8, 0x80, 0, 0x3f, 0x1a, 0x3b, 0x2a, 0x33, 0x24, 0x22
    .skip 8
    // A register that is stored at an address with a load, a division and a branch in it.
    .cfi_escape 0x10, 6, 11, 0x77, 8, 0x06, 0x32, 0x1b, 0x12, 0x28, 1, 0, 0x96, 0x1f
    .skip 8
    .cfi_endproc

    .section .gopclntab, "a"
    .balign 8
table:
    .long 0xfffffff1
    .byte 0, 0, 1, 8
    .quad 1, 1, _start
    .quad names - table, units - table, files - table, values - table, functions - table
names:
    .asciz "main.f", "main.g"
units:
    .long 0
files:
    .asciz "main.go"
values:
    .byte 0
    .byte 2, 32, 0          // at 1, the file
    .byte 20, 16, 2, 16, 0  // at 4, the lines
    .byte 0, 16, 2, 16, 0   // at 9, the inlined call
functions:
    .long 0, 12, 32
    .long 0, 0, 0, 0, 0, 1, 4, 3, 0, 0, 4 << 24
    .long 0, 0, 9
    .long 0, 0, 0, 0

    .section .rodata
calls:
    .long 0, 7, 4, 0

    .section .noptrdata, "aw"
    .balign 8
    .quad table, names
    .skip 20 * 8
    .quad _start
    .skip 15 * 8
    .quad calls, 0, calls
