static inline int32_t MODEL_compute_confidence(const int32_t *probabilities, int answer) {
    if (MACRO_UNIT_COUNT > 1) return probabilities[answer];
    return answer ? probabilities[0] : MODEL_CERTAIN - probabilities[0];
}
