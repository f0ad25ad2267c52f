"""scaler_kernels.py for Cortex-M. The registers in the loop:

r0  the next column     r2  the next input    r6  the readings' format     r12  the inputs' end
r1  the next reading    r3  its value         r7  bytes per reading        lr   to the next column
"""

# The assembler's mnemonics, registers and labels are not Python names.
# pyright: reportUndefinedVariable=false, reportArgumentType=false, reportReturnType=false
# ruff: noqa: F821

from ..core.formats import INPUT_BITS, SLOPE_BITS
from ..core.memory_map import Column, ScalerLayout
from ..core.object_layout import VIEW_OFFSET_SHIFT, ObjectLayout
from ..core.viper import const, micropython

# Instructions that MicroPython's assembler has no mnemonic for
_LOAD_2_WORDS = const(0xC830)  # ldm r0!, {r4, r5}
_ADD_R0_LR = const(0x4470)
_UXTB_R5 = const(0xB2ED)  # uxtb r5, r5: keep the low 8 bits
_CMP_R2_R12 = const(0x4562)
_LOAD_TABLE = const(0x9D00)  # ldr r5, [sp]

_SCALE_READINGS_TYPES = const("ptr object int ptr")  # for the code generator's faster entry


@micropython.asm_thumb
def scale_readings(r0, r1, r2, r3) -> bool:  # table, readings (unused), their address_of, out
    lsl(r2, r2, 2)
    beq(REJECT)
    ldr(r4, [r2, 4 * ObjectLayout.TYPE])
    lsl(r4, r4, 2)
    lsr(r4, r4, 2)  # TYPE_MASK
    ldr(r1, [r2, 4 * ObjectLayout.ARRAY_ITEMS])  # or LIST_ITEMS
    ldr(r5, [r2, 4 * ObjectLayout.ARRAY_TYPECODE])  # or TUPLE_LENGTH
    ldr(r6, [r0, 4 * ScalerLayout.MEMORYVIEW])
    cmp(r4, r6)
    beq(BUFFER)
    ldr(r6, [r0, 4 * ScalerLayout.ARRAY])
    cmp(r4, r6)
    beq(ARRAY)
    ldr(r6, [r0, 4 * ScalerLayout.LIST])
    cmp(r4, r6)
    beq(LIST)
    ldr(r6, [r0, 4 * ScalerLayout.TUPLE])
    cmp(r4, r6)
    bne(REJECT)
    mov(r1, 4 * ObjectLayout.TUPLE_FIRST_ITEM)
    add(r1, r1, r2)
    mov(r2, r5)
    b(OBJECTS)
    label(LIST)
    ldr(r2, [r2, 4 * ObjectLayout.LIST_LENGTH])
    label(OBJECTS)  # r6 = 1 for a list or tuple, whose length is in r2
    mov(r6, 1)
    mov(r7, 4)
    mov(r5, 0)
    b(BEGIN)

    label(ARRAY)
    data(2, _UXTB_R5)  # its spare capacity is where a memoryview has its offset
    label(BUFFER)
    ldr(r2, [r2, 4 * ObjectLayout.ARRAY_LENGTH])
    mov(r6, 32)  # the bit that makes a typecode lower case, and signed
    mov(r4, r5)
    orr(r4, r6)
    and_(r6, r5)
    lsl(r4, r4, 25)
    lsr(r4, r4, 25)  # TYPECODE_MASK
    lsl(r6, r6, 10)  # r6 = the sign bit of a narrow reading, or 0
    mov(r7, 2)
    cmp(r4, 104)  # h
    beq(BEGIN)
    lsr(r6, r6, 8)
    mov(r7, 1)
    cmp(r4, 98)  # b
    beq(BEGIN)
    sub(r6, 128)  # r6 = 0 for a signed word, and below 0 for an unsigned one
    mov(r7, 4)
    cmp(r4, 105)  # i
    beq(BEGIN)
    cmp(r4, 108)  # l
    beq(BEGIN)
    mov(r6, 2)  # r6 = 2 for floats
    cmp(r4, 102)  # f
    beq(BEGIN)
    label(REJECT)
    mov(r0, 0)
    b(DONE)

    label(BEGIN)
    ldr(r4, [r0, 4 * ScalerLayout.LENGTH])
    cmp(r2, r4)
    bne(REJECT)
    ldr(r4, [r0, 4 * ScalerLayout.SOURCE_INDEX])
    lsr(r5, r5, VIEW_OFFSET_SHIFT)
    add(r4, r4, r5)
    mul(r4, r7)
    add(r1, r1, r4)
    ldr(r4, [r0, 4 * ScalerLayout.OUTPUT_INDEX])
    lsl(r4, r4, 1)
    add(r2, r3, r4)
    ldr(r4, [r0, 4 * ScalerLayout.COLUMNS])
    lsl(r4, r4, 1)
    beq(REJECT)
    add(r4, r4, r2)
    mov(r12, r4)
    ldr(r4, [r0, 4 * ScalerLayout.COLUMN_STRIDE])
    sub(r4, 4 * Column.GAIN)
    mov(lr, r4)
    ldr(r4, [r0, 4 * ScalerLayout.CLIPPED])
    push({r0, r4})
    add(r0, 4 * ScalerLayout.FIRST_COLUMN)

    # input = ((reading - LOWEST) x SLOPE + START) >> SLOPE_BITS
    label(READING)
    cmp(r7, 2)
    bne(BYTE_OR_WORD)
    ldrh(r3, [r1, 0])
    label(NARROW)
    eor(r3, r6)
    sub(r3, r3, r6)
    label(LOADED)
    data(2, _LOAD_2_WORDS)  # LOWEST, SPAN
    sub(r3, r3, r4)
    cmp(r3, r5)
    bhi(CLIP)
    data(2, _LOAD_2_WORDS)  # SLOPE, START
    cmp(r4, 0)
    beq(ABORT)
    mul(r3, r4)
    add(r3, r3, r5)
    asr(r3, r3, SLOPE_BITS)
    label(STORE)
    strh(r3, [r2, 0])
    data(2, _ADD_R0_LR)
    add(r1, r1, r7)
    add(r2, 2)
    data(2, _CMP_R2_R12)
    bne(READING)
    pop({r0, r4})  # r0 is not 0, which returns True
    lsr(r5, r4, 29)
    bne(COUNTED)  # the count saturates
    str(r4, [r0, 4 * ScalerLayout.CLIPPED])
    label(COUNTED)
    b(DONE)

    label(BYTE_OR_WORD)
    bgt(WORD)
    ldrb(r3, [r1, 0])
    b(NARROW)
    label(WORD)
    ldr(r3, [r1, 0])
    cmp(r6, 0)
    beq(LOADED)
    blt(UNSIGNED)
    cmp(r6, 2)
    beq(FLOAT)
    asr(r3, r3, 1)  # SMALL_INT_TAG goes to the carry
    bcs(LOADED)
    asr(r3, r3, 1)
    bcs(ABORT)
    lsl(r3, r3, 2)  # no tag, so it is an address
    ldr(r4, [r3, 4 * ObjectLayout.TYPE])
    data(2, _LOAD_TABLE)
    ldr(r5, [r5, 4 * ScalerLayout.FLOAT])
    ldr(r3, [r3, 4 * ObjectLayout.FLOAT_BITS])
    eor(r4, r5)
    lsl(r4, r4, 2)
    beq(FLOAT)
    label(ABORT)
    pop({r0, r4})
    b(REJECT)
    label(UNSIGNED)
    cmp(r3, 0)
    bge(LOADED)
    b(ABORT)

    # input = round(mantissa x gain / 2**(the column's exponent - the float's)) - OFFSET
    label(FLOAT)
    lsl(r5, r3, 1)
    lsr(r5, r5, 24)
    ldrh(r4, [r0, 4 * Column.GAIN])
    sub(r5, r4, r5)  # the product's fraction bits, less one
    cmp(r5, 2)
    blt(ABORT)
    asr(r7, r3, 31)  # the sign
    lsl(r3, r3, 8)
    mov(r4, 1)
    lsl(r4, r4, 31)
    orr(r3, r4)
    lsr(r3, r3, 8)
    ldrh(r4, [r0, 4 * Column.GAIN + 2])
    mul(r3, r4)
    add(r3, r3, r7)
    lsr(r3, r5)
    eor(r3, r7)
    add(r3, 1)
    asr(r3, r3, 1)
    mov(r7, 4)
    ldr(r4, [r0, 4 * Column.OFFSET])
    sub(r3, r3, r4)
    add(r0, 4 * Column.GAIN)
    asr(r4, r3, 31)
    mov(r5, r3)
    eor(r5, r4)
    sub(r5, r5, r4)
    lsr(r5, r5, INPUT_BITS + 3)
    beq(STORE)
    mov(r4, 0)
    b(SATURATE)

    label(CLIP)
    add(r0, 8)
    add(r3, r3, r4)
    label(SATURATE)  # upwards if r3 is above r4
    mov(r5, lr)
    cmp(r5, 0)
    blt(ABORT)  # an unscaled column
    mov(r5, 8)
    lsl(r5, r5, INPUT_BITS)
    sub(r5, 1)
    cmp(r3, r4)
    bgt(COUNT)
    neg(r5, r5)
    label(COUNT)
    mov(r3, r5)
    pop({r4, r5})
    add(r5, 1)
    push({r4, r5})
    b(STORE)
    label(DONE)
