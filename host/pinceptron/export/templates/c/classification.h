typedef int MODEL_answer_t, MODEL_int_answer_t;
#define MODEL_NO_ANSWER (-1)
#define MODEL_NO_INT_ANSWER (-1)
static int MODEL_last_answer = MODEL_NO_ANSWER;
static inline int MODEL_get_result(void) { return MODEL_last_answer = (int)MODEL_evaluate() - 1; }
static inline int MODEL_withhold_answer(void) { return MODEL_last_answer = MODEL_NO_ANSWER; }
static inline int MODEL_get_int_result(void) { return MODEL_get_result(); }

#define MODEL_CERTAIN ((int32_t)MACRO_PROBABILITY_ONE)
MACRO_COMPUTE_CONFIDENCE
/* How sure the last prediction was, up to MODEL_CERTAIN. It is 0 for "unknown" and for no answer. */
static inline int32_t MODEL_confidence(void) {
    if (MODEL_last_answer == MODEL_NO_ANSWER || MODEL_last_answer == MACRO_UNKNOWN_INDEX) return 0;
    return MODEL_compute_confidence(MODEL_memory + MACRO_OUTPUT_INDEX, MODEL_last_answer);
}
