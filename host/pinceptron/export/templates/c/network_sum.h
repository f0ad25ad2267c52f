static inline int64_t MODEL_get_sum(void) {
    return MODEL_evaluate() == 1 ? MODEL_memory[MACRO_OUTPUT_INDEX] : MODEL_NO_SUM;
}
