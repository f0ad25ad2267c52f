
/* The `_fixed` calls take each reading as its value x 2^MODEL_fraction_bits(column), rounded. */
static inline int MODEL_fraction_bits(int column) {
MACRO_TABLE
    return (int)MODEL_read_constant(&bits[column]);
}
