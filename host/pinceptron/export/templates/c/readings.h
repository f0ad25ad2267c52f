/* Returns 0, and pushes nothing, unless every reading is finite. */
static inline int MODEL_push_floats(const float *readings) {
    int index;
    for (index = 0; index < MODEL_COLUMNS; index++) {
        uint32_t bits;
        int32_t mantissa;
        int exponent;
        memcpy(&bits, &readings[index], sizeof bits);
        exponent = (int)(bits >> 23 & 255);
        if (exponent == 255) return 0;
        mantissa = (int32_t)(bits & 0x7FFFFF) + (exponent ? 0x800000 : 0);
        MODEL_store_channel(index, bits >> 31 ? -mantissa : mantissa, exponent ? exponent - 150 : -149);
    }
    MODEL_push();
    return 1;
}

static inline void MODEL_push_fixed(const int32_t *readings) {
    int index;
    for (index = 0; index < MODEL_COLUMNS; index++) {
        MODEL_store_channel(index, readings[index], -MODEL_fraction_bits(index));
    }
    MODEL_push();
}
