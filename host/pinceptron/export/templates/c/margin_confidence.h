/* A margin of 0 to 1 over the other classes maps to a confidence of 1/2 to 1. */
static inline int32_t MODEL_compute_confidence(const int32_t *sums, int answer) {
    int32_t margin = MACRO_UNIT_COUNT == 1 ? MODEL_abs(sums[0]) : MACRO_SUM_ONE;
    int unit;
    for (unit = 0; MACRO_UNIT_COUNT > 1 && unit < MACRO_UNIT_COUNT; unit++) {
        if (unit != answer) margin = MODEL_min(margin, sums[answer] - sums[unit]);
    }
    return MODEL_CERTAIN / 2 + MODEL_min(margin, MACRO_SUM_ONE) * (MODEL_CERTAIN / 2 / MACRO_SUM_ONE);
}
