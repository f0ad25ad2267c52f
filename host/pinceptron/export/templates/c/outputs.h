/* Write a value for each of MODEL_targets to `outputs`, and return 1. If a reading is not finite
 * or is out of range, write NAN to all and return 0.
 */
static inline int MODEL_predict(const float *readings, float *outputs) {
    int index, has_answer = 1;
MACRO_FLOAT_CALLS
    for (index = 0; index < MODEL_TARGETS; index++) has_answer &= !isnan(outputs[index]);
    for (index = 0; index < MODEL_TARGETS && !has_answer; index++) outputs[index] = NAN;
    return has_answer;
}

#define MODEL_NO_INT_ANSWER (-2147483647 - 1)
static inline int MODEL_check_int_outputs(int32_t *outputs) {
    int index, has_answer = 1;
    for (index = 0; index < MODEL_TARGETS; index++) has_answer &= outputs[index] != MODEL_NO_INT_ANSWER;
    for (index = 0; index < MODEL_TARGETS && !has_answer; index++) outputs[index] = MODEL_NO_INT_ANSWER;
    return has_answer;
}

/* The same without floats. Output i is in steps of MODEL_outputi_UNIT. */
static inline int MODEL_predict_int(const int32_t *readings, int32_t *outputs) {
MACRO_INT_CALLS
    return MODEL_check_int_outputs(outputs);
}

static inline int MODEL_predict_fixed(const int32_t *readings, int32_t *outputs) {
MACRO_FIXED_CALLS
    return MODEL_check_int_outputs(outputs);
}
