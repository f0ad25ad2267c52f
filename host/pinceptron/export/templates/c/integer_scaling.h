#ifndef __AVR__ /* which would be slow to read this table */
/* input = ((reading - lowest) x slope + start) >> MACRO_SLOPE_BITS, for `count` readings. */
typedef struct { int32_t lowest, count, slope, start; } MODEL_integer_scale;
MACRO_TABLE
#endif

static inline void MODEL_push_integers(const int32_t *readings) {
    int index;
    for (index = 0; index < MODEL_COLUMNS; index++) {
#ifndef __AVR__
        for (; index < MODEL_COLUMNS; index++) { /* a loop of its own keeps it in registers */
            const MODEL_integer_scale *scale = &MODEL_integer_scales[index];
            uint32_t excess = (uint32_t)readings[index] - (uint32_t)scale->lowest;
            if (excess >= (uint32_t)scale->count) break;
            MODEL_store16(
                MODEL_READING_ADDRESS + 2 * (int32_t)index,
                ((int32_t)excess * scale->slope + scale->start) >> MACRO_SLOPE_BITS
            );
        }
        if (index == MODEL_COLUMNS) break;
#endif
        MODEL_store_channel(index, readings[index], 0);
    }
    MODEL_push();
}
