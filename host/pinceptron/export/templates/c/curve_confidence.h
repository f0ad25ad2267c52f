/* With one output unit sigmoid(-x), and otherwise exp(-x). A prediction does not need it. */
MACRO_TABLE

static inline int32_t MODEL_interpolate_curve(int32_t x) {
    const int32_t *entry = MODEL_curve + (x >> MACRO_STEP_BITS);
    int32_t value = MODEL_read_constant(entry), fraction = x & ((1 << MACRO_STEP_BITS) - 1);
    return value - ((value - MODEL_read_constant(entry + 1)) * fraction >> MACRO_STEP_BITS);
}

static inline int32_t MODEL_compute_confidence(const int32_t *sums, int answer) {
    int32_t total = 0;
    int unit;
    if (MACRO_UNIT_COUNT == 1) {
        int32_t tail = MODEL_interpolate_curve(MODEL_min(MODEL_abs(sums[0]), MACRO_CURVE_END));
        return (sums[0] > 0) == (answer == 1) ? MODEL_CERTAIN - tail : tail;
    }
    for (unit = 0; unit < MACRO_UNIT_COUNT; unit++) {
        int32_t gap = sums[answer] - sums[unit];
        if (gap < MACRO_CURVE_END) total += MODEL_interpolate_curve(gap);
    }
    return MODEL_CERTAIN * MODEL_CERTAIN / total;
}
