static int MODEL_missing_count = MODEL_LENGTH;

/* Append one reading of each of MODEL_columns. One that is not finite empties the window. */
static inline void MODEL_add(const float *readings) {
    int is_finite = MODEL_push_floats(readings);
    MODEL_missing_count = is_finite ? MODEL_missing_count - (MODEL_missing_count > 0) : MODEL_LENGTH;
}

/* The same for readings that are whole numbers. */
static inline void MODEL_add_int(const int32_t *readings) {
    MODEL_push_integers(readings);
    MODEL_missing_count -= MODEL_missing_count > 0;
}

/* The same for fixed-point readings: each is its value x 2^MODEL_fraction_bits(column). */
static inline void MODEL_add_fixed(const int32_t *readings) {
    MODEL_push_fixed(readings);
    MODEL_missing_count -= MODEL_missing_count > 0;
}

/* The prediction for the last MODEL_LENGTH readings, or MODEL_NO_ANSWER while there are fewer. */
static inline MODEL_answer_t MODEL_decide(void) {
    return MODEL_missing_count ? MODEL_withhold_answer() : MODEL_get_result();
}

static inline MODEL_int_answer_t MODEL_decide_int(void) {
    if (MODEL_missing_count) MODEL_withhold_answer();
    return MODEL_missing_count ? MODEL_NO_INT_ANSWER : MODEL_get_int_result();
}

/* The prediction for a complete window: MODEL_LENGTH readings, each of MODEL_COLUMNS numbers. */
static inline MODEL_answer_t MODEL_predict(const float *window) {
    int index;
    for (index = 0; index < MODEL_LENGTH; index++) MODEL_add(window + index * MODEL_COLUMNS);
    return MODEL_decide();
}

static inline MODEL_int_answer_t MODEL_predict_int(const int32_t *window) {
    int index;
    for (index = 0; index < MODEL_LENGTH; index++) MODEL_add_int(window + index * MODEL_COLUMNS);
    return MODEL_decide_int();
}

static inline MODEL_int_answer_t MODEL_predict_fixed(const int32_t *window) {
    int index;
    for (index = 0; index < MODEL_LENGTH; index++) MODEL_add_fixed(window + index * MODEL_COLUMNS);
    return MODEL_decide_int();
}
