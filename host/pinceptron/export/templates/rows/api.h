/* The prediction for one reading of each of MODEL_columns. It is MODEL_NO_ANSWER if one is not
 * finite, or is outside a regression's range.
 */
static inline MODEL_answer_t MODEL_predict(const float *readings) {
    return MODEL_push_floats(readings) ? MODEL_get_result() : MODEL_withhold_answer();
}

/* The same without floats, for readings that are whole numbers. */
static inline MODEL_int_answer_t MODEL_predict_int(const int32_t *readings) {
    MODEL_push_integers(readings);
    return MODEL_get_int_result();
}

/* The same for fixed-point readings: each is its value x 2^MODEL_fraction_bits(column). */
static inline MODEL_int_answer_t MODEL_predict_fixed(const int32_t *readings) {
    MODEL_push_fixed(readings);
    return MODEL_get_int_result();
}
