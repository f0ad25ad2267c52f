typedef struct { int16_t gain, shift; int64_t offset; } MODEL_column;

static inline MODEL_column MODEL_read_column(const MODEL_column *constant) {
    MODEL_column column;
    MODEL_copy_constant(&column, constant, sizeof column);
    return column;
}

/* floor(mantissa x 2^exponent x gain / 2^shift + 1/2) - offset, exactly, clipped to +-limit. */
static inline int64_t MODEL_scale_value(
    const MODEL_column *constant, int32_t mantissa, int exponent, int64_t limit
) {
    const MODEL_column copy = MODEL_read_column(constant), *column = &copy;
    int shift = column->shift - exponent;
    uint32_t is_negative = mantissa < 0;
    uint32_t magnitude = is_negative ? 0 - (uint32_t)mantissa : (uint32_t)mantissa;
    int64_t value;
    if (magnitude >> 24 == 0 && shift > 0 && shift <= 32) { /* the product fits 32 bits */
        magnitude = (((magnitude * (uint32_t)column->gain - is_negative) >> (shift - 1)) + 1) >> 1;
        value = is_negative ? -(int32_t)magnitude : (int32_t)magnitude;
    } else {
        value = (int64_t)mantissa * column->gain;
        if (shift > 0) {
            value = shift > 42 ? 0 : ((value >> (shift - 1)) + 1) >> 1;
        } else if (value) {
            if (shift < -61 || (value < 0 ? -value : value) >> (62 + shift)) {
                return value < 0 ? -limit : limit;
            }
            value *= (int64_t)1 << -shift;
        }
    }
    value -= column->offset;
    return value < -limit ? -limit : value > limit ? limit : value;
}
