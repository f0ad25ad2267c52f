/* Process the next MODEL_HOP samples, at MODEL_RATE Hz. Returns 1 when a sound has ended. */
static inline int MODEL_add(const int16_t *samples) {
    int32_t index;
    for (index = 0; index < MODEL_HOP; index++) {
        MODEL_store16(MODEL_READING_ADDRESS + 2 * index, samples[index]);
    }
    return (int)MODEL_push();
}

/* The prediction for the last sound, as an index into MODEL_labels. */
static inline int MODEL_decide(void) { return MODEL_get_result(); }
